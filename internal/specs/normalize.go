package specs

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/validate"
)

// Normalize returns a copy of spec with defaults applied, strings trimmed and enums in canonical form, and the
// violations of its tags. It does not modify spec.
//
// In the copy, an option's input field holds the normalized value whichever of the two fields was set, and is nil only
// if the option is unset. So validation reads the plain field, and all other code reads the input field.
func Normalize[T any](spec T) (T, validate.Problems) {
	var problems validate.Problems
	spec = *CopyArgs(&spec)
	root := reflect.ValueOf(&spec).Elem()
	walkOptions(root, func(o option) { normalizeOption(&problems, o) })
	walkOptions(root, func(o option) {
		switch {
		case o.hasInput():
			o.input.Set(reflect.ValueOf(normalizeInput(o)))
		case o.input.IsValid() && !isUnset(o.value):
			o.input.Set(reflect.ValueOf(pulumi.ToOutput(copyValue(o.value).Interface())))
		}
	})
	return spec, problems
}

func normalizeOption(problems *validate.Problems, o option) {
	value := o.value
	if o.field.Type == StringInputType && !o.field.isVerbatim() {
		if text, isConstant := reflect.TypeAssert[pulumi.String](value); isConstant {
			value.SetZero()
			if trimmed := strings.TrimSpace(string(text)); trimmed != "" {
				value.Set(reflect.ValueOf(pulumi.String(trimmed)))
			}
		}
	}
	switch count := countEntries(value); {
	case o.hasInput():
		if !isUnset(value) {
			problems.Addf(o.path, "set either %s or %s", validate.MarkPublic(o.field.Name),
				validate.MarkPublic(o.field.Input.Name))
		}
	case isUnset(value):
		if defaultValue, ok := o.field.Default(); ok {
			value.Set(defaultValue)
		} else if o.field.IsRequired() {
			problems.Addf(o.path, "required")
		}
	case count > o.field.Limit():
		problems.Addf(o.path, "%d entries; the limit is %d", validate.MarkPublic(count), validate.MarkPublic(o.field.Limit()))
		value.SetZero()
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			normalizeScalar(problems, validate.JoinIndex(o.path, i), o.field, value.Index(i))
		}
	default:
		normalizeScalar(problems, o.path, o.field, reflect.Indirect(value))
	}
}

// normalizeInput returns an option's input as an output that is normalized like the plain value. It ignores problems,
// which ValidateOutputs reports.
func normalizeInput(o option) pulumi.Output {
	signature := reflect.FuncOf([]reflect.Type{reflect.TypeFor[any]()}, []reflect.Type{o.field.Type}, false)
	normalizeValue := reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
		value := reflect.Zero(o.field.Type)
		if resolved := args[0].Elem(); resolved.IsValid() && resolved.Type() == o.field.Type {
			value = resolved
		}
		value = copyValue(value)
		var ignored validate.Problems
		normalizeOption(&ignored, option{field: o.field, value: value})
		walkOptions(value, func(child option) { normalizeOption(&ignored, child) })
		return []reflect.Value{value}
	})
	return pulumi.ToOutput(o.input.Interface()).ApplyT(normalizeValue.Interface())
}

var separatorRemover = strings.NewReplacer("_", "", "-", "", " ", "")

func normalizeScalar(problems *validate.Problems, path string, field Field, value reflect.Value) {
	if low, high, hasRange := field.Range(); hasRange {
		if number := value.Int(); number < low || number > high {
			problems.Addf(path, "%d is outside %d to %d", number, validate.MarkPublic(low), validate.MarkPublic(high))
		}
	}
	if value.Kind() != reflect.String {
		return
	}
	value.SetString(strings.TrimSpace(value.String()))
	if allowed := field.Enum(); allowed != nil {
		i := slices.IndexFunc(allowed, func(candidate string) bool {
			return strings.EqualFold(separatorRemover.Replace(candidate), separatorRemover.Replace(value.String()))
		})
		if i < 0 {
			problems.Addf(path, "%.80q is not one of %s", value.String(), validate.MarkPublic(strings.Join(allowed, ", ")))
			return
		}
		value.SetString(allowed[i])
	}
}

// MarkSecretOptions returns a copy of spec in which the options that are tagged secret are secret outputs.
func MarkSecretOptions[T any](spec T) T {
	walkOptions(reflect.ValueOf(&spec).Elem(), func(o option) {
		if o.field.Tag.Get("secret") == "" || isUnset(o.value) {
			return
		}
		secret := reflect.ValueOf(pulumi.ToSecret(o.value.Interface()))
		if o.input.IsValid() {
			o.value.SetZero()
			o.input.Set(secret)
		} else {
			o.value.Set(secret)
		}
	})
	return spec
}

// CollectRotatingValues returns the values of a normalized spec's options whose change causes a rotation, by path. It
// omits options that are unset or have their default value.
func CollectRotatingValues[T any](spec T) map[string]any {
	values := map[string]any{}
	isRotating := map[string]bool{}
	walkOptions(reflect.ValueOf(&spec).Elem(), func(o option) {
		topLevelKey, _, _ := strings.Cut(o.path, ".")
		if o.field.Change() == Rotates {
			isRotating[topLevelKey] = true
		}
		switch {
		case !isRotating[topLevelKey], topLevelKey == "extra": // Overlay returns the values of extra.
		case o.hasInput():
			values[o.path] = pulumi.ToOutput(o.input.Interface()).ApplyT(func(value any) any {
				if o.field.isDefault(value) {
					return nil
				}
				return value
			})
		case isUnset(o.value), o.field.isDefault(o.value.Interface()):
		case reflect.Indirect(o.value).Kind() != reflect.Struct:
			values[o.path] = o.value.Interface()
		}
	})
	return values
}

func isUnset(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Struct:
		return false
	case reflect.Slice, reflect.Map:
		return value.Len() == 0
	default:
		return value.IsZero()
	}
}

func countEntries(value reflect.Value) int {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if value.Kind() == reflect.Slice || value.Kind() == reflect.Map {
		return value.Len()
	}
	return 0
}
