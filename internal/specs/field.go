// Package specs reads the struct tags on the components' specs, so that each option is described once:
// for config decoding, defaults, validation, the fingerprint, the JSON Schema and the reference.
//
//	json:"name"        the key in config
//	required:"true"    must be set
//	default:"100"      the value when unset; a list's items are separated by commas
//	enum:"a,b"         the allowed values; case, spaces, hyphens and underscores are ignored
//	range:"1,10"       the bounds of a number
//	limit:"64"         the maximum number of entries in a list or map
//	change:"rotates"   the effect of an edit: see Rotates and InPlace
//	secret:"true"      becomes a secret output if its config key holds a secret; needed only for a value that appears
//	                   in a component's outputs or messages, since package secrets marks the inputs of resources
//	verbatim:"true"    a string whose leading and trailing whitespace is kept
//	reference:"true"   identifies another resource, in any format that the provider returns: see ValidateOutputs
//
// An option X of a plain type accepts an output if the struct also has a field XInput, called its input field.
package specs

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// The values of the change tag.
const (
	Rotates = "rotates"
	InPlace = "in place"
)

const defaultLimit = 256

// The types of a string, a list and a map option whose value may be another resource's output.
var (
	StringInputType = reflect.TypeFor[pulumi.StringInput]()
	ListInputType   = reflect.TypeFor[pulumi.StringArrayInput]()
	MapInputType    = reflect.TypeFor[pulumi.StringMapInput]()

	// DurationType is the type of an option that config holds as a string, such as 45m.
	DurationType = reflect.TypeFor[time.Duration]()
)

// Field is one option of a spec.
type Field struct {
	// Name, Type, Index and Tag are those of the struct field that holds the plain value.
	Name  string
	Type  reflect.Type
	Index []int
	Tag   reflect.StructTag
	Key   string
	// Input is the option's input field, or nil.
	Input *reflect.StructField
}

func newField(field reflect.StructField, key string) Field {
	return Field{Name: field.Name, Type: field.Type, Index: field.Index, Tag: field.Tag, Key: key}
}

// ListFields lists a struct's options, including those of embedded structs.
func ListFields(t reflect.Type) []Field {
	return slices.DeleteFunc(slices.Clone(listExportedFields(t)), func(field Field) bool { return field.Key == "" })
}

// fieldsByType caches listExportedFields by reflect.Type, since a stack with many pools reads the same types often.
var fieldsByType sync.Map

// listExportedFields lists a struct's exported fields. Those that are not options have an empty Key.
func listExportedFields(t reflect.Type) []Field {
	if fields, ok := fieldsByType.Load(t); ok {
		return fields.([]Field)
	}
	var fields []Field
	for _, visible := range reflect.VisibleFields(t) {
		if !visible.IsExported() || visible.Anonymous {
			continue
		}
		field := newField(visible, "")
		if key := visible.Tag.Get("json"); key != "-" {
			field.Key = key
		}
		if input, ok := t.FieldByName(visible.Name + "Input"); ok {
			field.Input = &input
		}
		fields = append(fields, field)
	}
	fieldsByType.Store(t, fields)
	return fields
}

// ListSetKeys lists the keys of the options that are set in spec.
func ListSetKeys(spec any) []string {
	var keys []string
	value := reflect.ValueOf(spec)
	for _, field := range ListFields(value.Type()) {
		hasInput := field.Input != nil && !value.FieldByIndex(field.Input.Index).IsNil()
		if hasInput || !value.FieldByIndex(field.Index).IsZero() {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

// isVerbatim reports whether the option is a string whose leading and trailing whitespace is kept.
func (f Field) isVerbatim() bool { return f.Tag.Get("verbatim") == "true" }

// isReference reports whether the option identifies another resource, in any format that the provider returns.
func (f Field) isReference() bool { return f.Tag.Get("reference") == "true" }

// IsRequired reports whether the option must be set.
func (f Field) IsRequired() bool { return f.Tag.Get("required") == "true" }

// Change returns the change tag, which is the effect of an edit to the option.
func (f Field) Change() string { return f.Tag.Get("change") }

// Enum returns the allowed values, or nil if any value is allowed.
func (f Field) Enum() []string { return splitList(f.Tag.Get("enum")) }

// Range returns a number's bounds, if it has any.
func (f Field) Range() (low, high int64, ok bool) {
	from, to, ok := strings.Cut(f.Tag.Get("range"), ",")
	low, _ = strconv.ParseInt(from, 10, 64)
	high, _ = strconv.ParseInt(to, 10, 64)
	return low, high, ok
}

// Limit returns the maximum number of entries in a list or map.
func (f Field) Limit() int {
	if limit, err := strconv.Atoi(f.Tag.Get("limit")); err == nil {
		return limit
	}
	return defaultLimit
}

// GetLimit returns the Limit of the field of T that is named fieldName.
func GetLimit[T any](fieldName string) int {
	field, _ := reflect.TypeFor[T]().FieldByName(fieldName)
	return newField(field, "").Limit()
}

// Default returns the option's default value, if it has one.
func (f Field) Default() (reflect.Value, bool) {
	text, ok := f.Tag.Lookup("default")
	if !ok {
		return reflect.Value{}, false
	}
	var raw any = text
	if f.Type.Kind() == reflect.Slice {
		var items []any
		for _, item := range splitList(text) {
			items = append(items, item)
		}
		raw = items
	}
	value := reflect.New(f.Type).Elem()
	new(decoder).decodeValue(f.Key, raw, value)
	return value, true
}

func (f Field) isDefault(value any) bool {
	defaultValue, ok := f.Default()
	return ok && reflect.DeepEqual(defaultValue.Interface(), value)
}

func splitList(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}
