// Package outputs awaits and converts Pulumi outputs.
package outputs

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
)

// Resolved is the result of awaiting an input.
type Resolved[T any] struct {
	Value T
	// Known is false in a preview for a value that only the update will produce.
	Known  bool
	Secret bool
}

// Await waits for input, a pulumi.Input or a plain value of type T. It returns the zero value for nil, and an error for
// any other type. Unlike ApplyT it also returns when the value is unknown. It blocks, so call it from an ApplyT
// callback or a hook.
func Await[T any](ctx *pulumi.Context, input any) (Resolved[T], error) {
	if input == nil {
		return Resolved[T]{Known: true}, nil
	}
	// An inline program's context is already canceled when its delete hooks run.
	uncanceled := context.WithoutCancel(ctx.Context())
	result, err := internals.UnsafeAwaitOutput(uncanceled, pulumi.ToOutput(normalizeStringInput(input)))
	if err != nil {
		return Resolved[T]{Known: result.Known}, err
	}
	value, err := convertValue[T](result.Value)
	return Resolved[T]{Value: value, Known: result.Known, Secret: result.Secret}, err
}

// normalizeStringInput makes any StringInput resolve to a string. A resource's ID otherwise resolves to a pulumi.ID.
func normalizeStringInput(input any) any {
	if stringInput, ok := input.(pulumi.StringInput); ok {
		return stringInput.ToStringOutput()
	}
	return input
}

// convertValue returns value as a T. It converts between string types, such as string, pulumi.ID and pulumi.URN.
func convertValue[T any](value any) (T, error) {
	typed, ok := value.(T)
	if ok || value == nil {
		return typed, nil
	}
	source, targetType := reflect.ValueOf(value), reflect.TypeFor[T]()
	if source.Kind() == reflect.String && targetType.Kind() == reflect.String {
		return source.Convert(targetType).Interface().(T), nil
	}
	// The message omits the value, which may be a secret.
	return typed, fmt.Errorf("an input resolved to a value of type %T, expected %s", value, targetType)
}

// Awaiter waits for several inputs and accumulates their errors.
type Awaiter struct {
	Context *pulumi.Context
	// Unknown is true if any input was unknown.
	Unknown bool
	Err     error
}

// Get waits for input and returns its value. It records an unknown value in a.Unknown and an error in a.Err.
func (a *Awaiter) Get[T any](input any) T {
	result, err := Await[T](a.Context, input)
	a.Unknown = a.Unknown || !result.Known
	a.Err = errors.Join(a.Err, err)
	return result.Value
}

// ComputeAfterRegistration calls compute once resource is registered, also in previews, and returns the result as an
// output. The output depends on resource only if that is a custom resource, because a dependency on a component is a
// dependency on all of its children.
func ComputeAfterRegistration(
	ctx *pulumi.Context, resource pulumi.Resource, compute func() (pulumi.Input, error),
) pulumi.AnyOutput {
	var trigger pulumi.Output = resource.URN()
	if _, isCustom := resource.(pulumi.CustomResource); !isCustom {
		trigger = pulumi.URN("").ToURNOutput()
	}
	return trigger.ApplyT(func(pulumi.URN) (pulumi.AnyOutput, error) {
		if _, err := Await[pulumi.URN](ctx, resource.URN()); err != nil {
			return pulumi.AnyOutput{}, err
		}
		input, err := compute()
		if err != nil {
			return pulumi.AnyOutput{}, err
		}
		return pulumi.Any(normalizeStringInput(input)), nil
	}).(pulumi.AnyOutput)
}

// NewUnknown returns an input whose value is unknown, for use in a preview.
func NewUnknown() pulumi.Input { return pulumi.UnsafeUnknownOutput(nil) }

// ConvertOutput converts an untyped output whose value is a T, or nil, to the output type O. Any other value fails the
// output.
func ConvertOutput[T any, O pulumi.Output](output pulumi.AnyOutput) O {
	return output.ApplyT(convertValue[T]).(O)
}

// WithDependencies returns value as an output that depends on resources. Unlike their IDs, it is known in a preview.
func WithDependencies(value pulumi.StringInput, resources ...pulumi.Resource) pulumi.StringOutput {
	inputs := []any{normalizeStringInput(value)}
	for _, resource := range resources {
		inputs = append(inputs, resource.URN())
	}
	return pulumi.All(inputs...).ApplyT(func(values []any) (string, error) {
		return convertValue[string](values[0])
	}).(pulumi.StringOutput)
}
