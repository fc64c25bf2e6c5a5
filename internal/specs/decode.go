package specs

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/validate"
)

// Decode decodes text, the JSON form of a config value, into the pointer target. It rejects unknown keys, and coerces
// the types that are ambiguous in YAML: a number to a string, a string to a number or boolean, and a scalar to a list.
func Decode(text string, target any) error {
	var d decoder
	d.decodeValue("", ParseJSON(text), reflect.ValueOf(target).Elem())
	return d.problems.Err()
}

// ParseJSON parses a config value, with numbers as json.Number. It returns text itself if that is not JSON.
func ParseJSON(text string) (raw any) {
	parser := json.NewDecoder(strings.NewReader(text))
	parser.UseNumber()
	if parser.Decode(&raw) != nil {
		return text
	}
	return raw
}

// decoder decodes the result of ParseJSON into Go values, and collects the problems that it finds.
type decoder struct{ problems validate.Problems }

func (d *decoder) decodeValue(path string, raw any, target reflect.Value) {
	if raw == nil {
		return
	}
	switch target.Type() {
	case StringInputType:
		if text := d.decodeAs[string](path, raw); text != "" {
			target.Set(reflect.ValueOf(pulumi.String(text)))
		}
		return
	case ListInputType:
		target.Set(reflect.ValueOf(pulumi.ToStringArray(d.decodeAs[[]string](path, raw))))
		return
	case MapInputType:
		target.Set(reflect.ValueOf(pulumi.ToStringMap(d.decodeAs[map[string]string](path, raw))))
		return
	}
	switch target.Kind() {
	case reflect.Interface:
		target.Set(reflect.ValueOf(raw))
	case reflect.Pointer:
		// Pulumi passes an empty YAML value as "".
		if raw != "" {
			target.Set(reflect.New(target.Type().Elem()))
			// Only a pointer distinguishes a zero duration from an unset one, so decodeScalar rejects zero.
			duration, err := time.ParseDuration(fmt.Sprint(raw))
			if isZeroDuration := target.Type().Elem() == DurationType && err == nil && duration == 0; !isZeroDuration {
				d.decodeValue(path, raw, target.Elem())
			}
		}
	case reflect.Struct:
		d.decodeStruct(path, d.decodeObject(path, raw), target)
	case reflect.Map:
		entries := d.decodeObject(path, raw)
		target.Set(reflect.MakeMap(target.Type()))
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			value := reflect.New(target.Type().Elem()).Elem()
			d.decodeValue(validate.JoinPath(path, key), entries[key], value)
			target.SetMapIndex(reflect.ValueOf(key), value)
		}
	case reflect.Slice:
		items, isList := raw.([]any)
		if !isList && raw != "" {
			items = []any{raw}
		}
		target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
		for i, item := range items {
			d.decodeValue(validate.JoinIndex(path, i), item, target.Index(i))
		}
	default:
		d.decodeScalar(path, raw, target)
	}
}

func (d *decoder) decodeAs[T any](path string, raw any) (value T) {
	d.decodeValue(path, raw, reflect.ValueOf(&value).Elem())
	return value
}

func (d *decoder) decodeObject(path string, raw any) map[string]any {
	entries, ok := raw.(map[string]any)
	if !ok && raw != "" {
		d.problems.Addf(path, "expected a map, found %s", validate.MarkPublic(describeJSONType(raw)))
	}
	return entries
}

func (d *decoder) decodeStruct(path string, entries map[string]any, target reflect.Value) {
	fields := ListFields(target.Type())
	if len(fields) == 0 {
		fields = listProviderFields(target.Type())
		for _, field := range fields {
			// The SDK's optional fields can be nil. An omitted required field would be sent as its zero value.
			kind := field.Type.Kind()
			isOptional := kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
			if !isOptional && entries[field.Key] == nil {
				d.problems.Addf(validate.JoinPath(path, field.Key), "required")
			}
		}
	}
	d.visitEntries(path, entries, fields, func(entryPath string, field Field, raw any) {
		d.decodeValue(entryPath, raw, target.FieldByIndex(field.Index))
	})
}

// visitEntries calls visit for each entry whose key is that of one of fields, and rejects the other entries.
func (d *decoder) visitEntries(
	path string, entries map[string]any, fields []Field, visit func(entryPath string, field Field, raw any),
) {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Key
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entryPath := validate.JoinPath(path, key)
		switch i := slices.Index(keys, key); {
		case i >= 0:
			visit(entryPath, fields[i], entries[key])
		case fields[0].Tag.Get("pulumi") != "":
			d.problems.AddUnknownKey(entryPath, key, keys, "the pinned pulumi-gcp has no such field")
		case slices.Contains(keys, "extra"):
			d.problems.AddUnknownKey(entryPath, key, keys,
				"docs/reference.md lists the options, and `extra` accepts the provider's other fields")
		default:
			d.problems.AddUnknownKey(entryPath, key, keys, "docs/reference.md lists the options")
		}
	}
}

var booleanByLiteral = map[string]bool{
	"true": true, "yes": true, "on": true,
	"false": false, "no": false, "off": false,
}

func (d *decoder) decodeScalar(path string, raw any, target reflect.Value) {
	switch raw.(type) {
	case map[string]any, []any:
		d.problems.Addf(path, "expected a scalar, found %s", validate.MarkPublic(describeJSONType(raw)))
		return
	}
	text := restoreTimestamp(fmt.Sprint(raw))
	trimmed := strings.TrimSpace(text)
	switch {
	case target.Kind() == reflect.String:
		target.SetString(text)
	case trimmed == "":
	case target.Type() == DurationType:
		duration, err := time.ParseDuration(strings.ReplaceAll(trimmed, " ", ""))
		if err != nil || duration <= 0 {
			d.problems.Addf(path, "%.80q is not a positive duration, such as 90s, 45m or 2h", text)
		}
		target.SetInt(int64(duration))
	case target.Kind() == reflect.Bool:
		value, ok := booleanByLiteral[strings.ToLower(trimmed)]
		if !ok {
			d.problems.Addf(path, "%.80q is not a boolean; use true or false", text)
		}
		target.SetBool(value)
	case target.Kind() == reflect.Float64:
		number, err := strconv.ParseFloat(trimmed, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			d.problems.Addf(path, "%.80q is not a number", text)
		}
		target.SetFloat(number)
	default:
		number, err := strconv.ParseInt(strings.TrimSuffix(trimmed, ".0"), 10, 64)
		if err != nil {
			d.problems.Addf(path, "%.80q is not an integer", text)
		}
		target.SetInt(number)
	}
}

// restoreTimestamp restores the RFC 3339 format of an unquoted YAML date or time, which Pulumi passes in the format
// of time.Time.String. It returns any other text unchanged.
func restoreTimestamp(text string) string {
	timestamp, err := time.Parse("2006-01-02 15:04:05 -0700 MST", text)
	switch {
	case err != nil:
		return text
	case strings.HasSuffix(text, " 00:00:00 +0000 UTC"):
		return timestamp.Format(time.DateOnly)
	}
	return timestamp.Format(time.RFC3339)
}

func describeJSONType(raw any) string {
	switch raw.(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	default:
		return "a scalar"
	}
}
