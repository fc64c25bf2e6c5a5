package specs

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/validate"
)

// option is one field of a spec or of a component's args, as walkOptions visits it.
type option struct {
	field Field
	path  string
	value reflect.Value
	// input is the value of the option's input field. It is invalid if the option has none.
	input reflect.Value
}

// hasInput reports whether the option is set through its input field.
func (o option) hasInput() bool { return o.input.IsValid() && !o.input.IsNil() }

// walkOptions visits each option under a struct, parents first.
func walkOptions(value reflect.Value, visit func(option)) {
	walkFields("", value, func(o option) {
		if o.field.Key != "" {
			visit(o)
		}
	})
}

// walkFields visits each exported field under a struct, parents first. It replaces each pointer, slice and map with a
// copy, so that visit may modify them. It does not descend into an interface, such as a pulumi.Input, or a resource.
func walkFields(path string, value reflect.Value, visit func(option)) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && !isResource(value) {
			walkFields(path, value.Elem(), visit)
		}
	case reflect.Struct:
		for _, field := range listExportedFields(value.Type()) {
			fieldPath := validate.JoinPath(path, cmp.Or(field.Key, strings.ToLower(field.Name)))
			o := option{field: field, path: fieldPath, value: value.FieldByIndex(field.Index)}
			if field.Input != nil {
				o.input = value.FieldByIndex(field.Input.Index)
			}
			replaceWithCopy(o.value)
			visit(o)
			walkFields(o.path, o.value, visit)
		}
	case reflect.Slice:
		for i := range value.Len() {
			walkFields(validate.JoinIndex(path, i), value.Index(i), visit)
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			entry := reflect.New(value.Type().Elem()).Elem()
			entry.Set(value.MapIndex(key))
			replaceWithCopy(entry)
			walkFields(validate.JoinPath(path, key.String()), entry, visit)
			value.SetMapIndex(key, entry)
		}
	default:
	}
}

// replaceWithCopy replaces the pointer, slice or map in value with a shallow copy.
func replaceWithCopy(value reflect.Value) {
	if value.IsZero() || isResource(value) {
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		clone := reflect.New(value.Type().Elem())
		clone.Elem().Set(value.Elem())
		value.Set(clone)
	case reflect.Slice:
		value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
	case reflect.Map:
		clone := reflect.MakeMapWithSize(value.Type(), value.Len())
		for key, entry := range value.Seq2() {
			clone.SetMapIndex(key, entry)
		}
		value.Set(clone)
	default:
	}
}

// copyValue returns a settable copy of value that does not share its top-level pointer, slice or map.
func copyValue(value reflect.Value) reflect.Value {
	clone := reflect.New(value.Type()).Elem()
	clone.Set(value)
	replaceWithCopy(clone)
	return clone
}

// isResource reports whether value is a Pulumi resource, which other goroutines use and the SDK identifies by address.
func isResource(value reflect.Value) bool {
	return value.Type().Implements(reflect.TypeFor[pulumi.Resource]())
}
