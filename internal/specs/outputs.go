package specs

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/validate"
)

// CopyArgs returns a copy of a component's args, or empty args for nil, in which each string input resolves to a
// string. A resource's ID is a pulumi.StringInput too, but functions such as pulumi.All would resolve it to a
// pulumi.ID.
func CopyArgs[T any](args *T) *T {
	copied := new(T)
	if args != nil {
		*copied = *args
	}
	walkFields("", reflect.ValueOf(copied), func(o option) {
		// A rotation token is not sent to a provider, and the rotation must know whether it is an ID.
		if o.field.Type != StringInputType || o.value.IsNil() || strings.HasSuffix(o.path, "rotation.token") {
			return
		}
		if input := o.value.Interface().(pulumi.StringInput); input.ElementType() != reflect.TypeFor[string]() {
			o.value.Set(reflect.ValueOf(input.ToStringOutput()))
		}
	})
	return copied
}

// ValidateOutputs awaits the outputs among the options in args, and calls validateArgs on a copy of args that holds
// their values. An output that is unknown in a preview is not replaced, so it is not validated. Neither is an option
// tagged as a reference: providers return and accept names, paths and self links, while config allows only one form.
// component prefixes the error.
func ValidateOutputs[T any](ctx *pulumi.Context, component string, args *T, validateArgs func(*T) error) gate.Gate {
	args = CopyArgs(args)
	return gate.New(func() error {
		r := outputResolver{ctx: ctx}
		walkOptions(reflect.ValueOf(args), r.resolveOption)
		if r.err != nil || !r.hasResolved {
			return r.err
		}
		r.problems.AddNested("", validateArgs(args))
		if r.hasSecret {
			r.problems.Redact("")
		}
		if err := r.problems.Err(); err != nil {
			return fmt.Errorf("%s: %w", component, err)
		}
		return nil
	})
}

// outputResolver replaces the outputs among a spec's options with their values.
type outputResolver struct {
	ctx                    *pulumi.Context
	hasResolved, hasSecret bool
	problems               validate.Problems
	err                    error
}

func (r *outputResolver) resolveOption(o option) {
	source := o.value
	if o.hasInput() {
		source = o.input
	}
	if source.Kind() != reflect.Interface || source.IsNil() || o.field.isReference() || r.err != nil {
		return
	}
	resolved, err := outputs.Await[any](r.ctx, source.Interface())
	r.err = err
	if err != nil || !resolved.Known || engine.IsPlaceholder(r.ctx, resolved.Value) {
		return
	}
	r.hasResolved, r.hasSecret = true, r.hasSecret || resolved.Secret
	source.SetZero()
	value := reflect.ValueOf(resolved.Value)
	if o.field.Type.Kind() == reflect.Interface {
		value = reflect.ValueOf(toConstantInput(resolved.Value))
	}
	switch {
	case !value.IsValid():
	case value.Type().AssignableTo(o.field.Type):
		o.value.Set(copyValue(value))
	default:
		r.problems.Addf(o.path, "the output has type %s; expected %s",
			validate.MarkPublic(value.Type()), validate.MarkPublic(o.field.Type))
	}
}

// toConstantInput converts the resolved value of a string, list or map input back to an input.
func toConstantInput(value any) any {
	switch value := value.(type) {
	case string:
		return pulumi.String(value)
	case []string:
		return pulumi.ToStringArray(value)
	case map[string]string:
		return pulumi.ToStringMap(value)
	}
	return value
}

// RegisterListItems calls register with the items of list, each of which corresponds to a resource, after list has
// resolved. It returns the result of register, or an unknown output if list is unknown. path names list in the warning.
func RegisterListItems[T any](ctx *pulumi.Context, component pulumi.Resource, path string, list pulumi.Input,
	register func([]T) (pulumi.Input, error),
) pulumi.AnyOutput {
	return outputs.ComputeAfterRegistration(ctx, component, func() (pulumi.Input, error) {
		items, err := outputs.Await[[]T](ctx, list)
		switch {
		case err != nil:
			return nil, err
		case items.Known:
			return register(items.Value)
		}
		warning := path + " is not known until the update, so this preview cannot show the grants to be created, and " +
			"shows the existing grants as deleted although the update may keep them"
		return outputs.NewUnknown(), ctx.Log.Warn(warning, &pulumi.LogArgs{Resource: component})
	})
}
