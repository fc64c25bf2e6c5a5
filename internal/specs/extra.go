package specs

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/validate"
)

// MergeExtraFields copies into args, a provider's Args struct, each field that fields or extra sets, and returns those
// values by path for the fingerprint. fields is the config form of extra: plain values by the provider's property
// names. It rejects a field that args already sets or that reservedPaths lists, because an option controls that field.
func MergeExtraFields[T any](
	args *T, fields map[string]any, extra *T, reservedPaths ...string,
) (map[string]any, error) {
	m := extraMerger{values: map[string]any{}, reserved: map[string]bool{}}
	for _, path := range reservedPaths {
		m.reserved[validate.JoinPath("extra", path)] = true
	}
	if len(fields) > 0 {
		// A Go program may pass values of any type, so convert them to JSON's types.
		text, err := json.Marshal(fields)
		if err != nil {
			m.decoder.problems.Addf("extra", "accepts only plain values; pass outputs in the field Extra")
		}
		m.mergeConfig("extra", reflect.ValueOf(args).Elem(), ParseJSON(string(text)))
	}
	if extra != nil {
		m.mergeArgs("extra", reflect.ValueOf(args).Elem(), reflect.ValueOf(extra).Elem())
	}
	return m.values, m.decoder.problems.Err()
}

// extraMerger merges extra fields into a provider's Args struct.
type extraMerger struct {
	decoder decoder
	// values holds the merged values, and reserved the fields that must not be set, by path.
	values   map[string]any
	reserved map[string]bool
}

func (m *extraMerger) rejectManagedField(path string) {
	m.decoder.problems.Addf(path, "Poolshift sets this field; use its option")
}

// mergeConfig decodes raw into args. It takes property names and types from the SDK's plain struct for args, which has
// the same field names.
func (m *extraMerger) mergeConfig(path string, args reflect.Value, raw any) {
	fields := listProviderFields(args.Addr().Interface().(pulumi.Input).ElementType())
	m.decoder.visitEntries(path, m.decoder.decodeObject(path, raw), fields, func(path string, field Field, raw any) {
		switch target := args.FieldByName(field.Name); {
		case raw == nil || raw == "":
		case m.reserved[path]:
			m.rejectManagedField(path)
		case target.IsNil():
			value := reflect.New(field.Type).Elem()
			m.decoder.decodeValue(path, raw, value)
			target.Set(toTypedOutput(value))
			m.values[path] = value.Interface()
		case target.Elem().Kind() == reflect.Pointer && target.Elem().Elem().Kind() == reflect.Struct:
			m.mergeConfig(path, target.Elem().Elem(), raw)
		default:
			m.rejectManagedField(path)
		}
	})
}

// mergeArgs copies the fields that are set in extra into args, which has the same type.
func (m *extraMerger) mergeArgs(path string, args, extra reflect.Value) {
	for field, source := range extra.Fields() {
		if source.IsNil() {
			continue
		}
		fieldPath, target := validate.JoinPath(path, toProviderKey(field.Name)), args.FieldByIndex(field.Index)
		switch block := reflect.Indirect(source.Elem()); {
		case m.reserved[fieldPath]:
			m.rejectManagedField(fieldPath)
		case target.IsNil():
			target.Set(source)
			m.values[fieldPath] = source.Interface()
		case block.Kind() == reflect.Struct && target.Elem().Type() == reflect.PointerTo(block.Type()):
			m.mergeArgs(fieldPath, target.Elem().Elem(), block)
		default:
			m.rejectManagedField(fieldPath)
		}
	}
}

// toTypedOutput returns value as the SDK's output type for it. pulumi.ToOutput would turn nested nil slices into empty
// ones, which the provider treats as set.
func toTypedOutput(value reflect.Value) reflect.Value {
	signature := reflect.FuncOf([]reflect.Type{reflect.TypeFor[bool]()}, []reflect.Type{value.Type()}, false)
	getValue := reflect.MakeFunc(signature, func([]reflect.Value) []reflect.Value { return []reflect.Value{value} })
	return reflect.ValueOf(pulumi.Bool(true).ToBoolOutput().ApplyT(getValue.Interface()))
}

// listProviderFields lists the fields of one of the SDK's plain structs, with the provider's property names as keys.
func listProviderFields(t reflect.Type) (fields []Field) {
	for field := range t.Fields() {
		fields = append(fields, newField(field, field.Tag.Get("pulumi")))
	}
	return fields
}

// toProviderKey returns the property name for a field of a generated Args struct: fieldName with a lower-case initial.
func toProviderKey(fieldName string) string { return string(fieldName[0]|0x20) + fieldName[1:] }

// ListProviderKeys lists the property paths of the generated Args struct T under prefix, omitting excludedKeys.
func ListProviderKeys[T any](prefix string, excludedKeys ...string) []string {
	var paths []string
	for field := range reflect.TypeFor[T]().Fields() {
		if key := toProviderKey(field.Name); !slices.Contains(excludedKeys, key) {
			paths = append(paths, validate.JoinPath(prefix, key))
		}
	}
	return paths
}
