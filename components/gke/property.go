package gke

import (
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
)

// property decodes one of a hook's inputs that is not a string. A preview replaces an unknown value of any type with a
// placeholder string, which would otherwise be a decoding error.
type property[T any] struct {
	// value is the zero value if the input is unset or unknown.
	value T
	// isSet is also true if the input is unknown.
	isSet bool
}

var unknownPlaceholders = []string{
	plugin.UnknownBoolValue, plugin.UnknownNumberValue, plugin.UnknownStringValue, plugin.UnknownArrayValue,
	plugin.UnknownObjectValue,
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *property[T]) UnmarshalJSON(data []byte) error {
	p.isSet = string(data) != "null"
	var text string
	if json.Unmarshal(data, &text) == nil && slices.Contains(unknownPlaceholders, text) {
		return nil
	}
	return json.Unmarshal(data, &p.value)
}

// stashInputs are the inputs of a pulumi.Stash whose value is a T.
type stashInputs[T any] struct {
	Input T `json:"input"`
}
