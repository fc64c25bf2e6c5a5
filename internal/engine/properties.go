package engine

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
	"google.golang.org/protobuf/types/known/structpb"
)

// ConvertJSON encodes source as JSON and decodes that into target, which must be a pointer.
func ConvertJSON(source, target any) error {
	encoded, err := json.Marshal(source)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, target)
}

// DecodeProperties decodes a resource's properties into a struct with JSON tags. It fails if the type of a property
// does not match its field.
func DecodeProperties[T any](properties map[string]any) (decoded T, err error) {
	err = ConvertJSON(properties, &decoded)
	return decoded, err
}

// UnwrapSecrets replaces, in place, each secret envelope in value with its content, which is JSON text in state and a
// value in an RPC. It also converts each json.Number to float64, the type of numbers in a hook's inputs.
func UnwrapSecrets(value any) any {
	switch value := value.(type) {
	case json.Number:
		number, _ := value.Float64() // The engine stores numbers as float64.
		return number
	case map[string]any:
		if value[sig.Key] == sig.Secret {
			content := value["value"]
			if plaintext, ok := value["plaintext"].(string); ok {
				_ = json.Unmarshal([]byte(plaintext), &content) // The engine wrote it as JSON.
			}
			return UnwrapSecrets(content)
		}
		for key, child := range value {
			value[key] = UnwrapSecrets(child)
		}
	case []any:
		for i, child := range value {
			value[i] = UnwrapSecrets(child)
		}
	}
	return value
}

// unmarshalProperties converts the properties in an RPC to Go values, with secrets in plaintext.
func unmarshalProperties(properties *structpb.Struct) map[string]any {
	values, _ := UnwrapSecrets(properties.AsMap()).(map[string]any)
	return values
}

// unknownSentinels are the values that the engine substitutes for unknown properties in a preview.
var unknownSentinels = []any{
	plugin.UnknownBoolValue, plugin.UnknownNumberValue, plugin.UnknownStringValue,
	plugin.UnknownArrayValue, plugin.UnknownObjectValue,
}

func hasUnknowns(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasUnknowns)
	case []any:
		return slices.ContainsFunc(value, hasUnknowns)
	}
	return slices.Contains(unknownSentinels, value)
}
