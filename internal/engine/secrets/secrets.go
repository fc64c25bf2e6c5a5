// Package secrets marks every property of selected resources as secret.
package secrets

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Marker marks every input and output of selected components' resources as secret. It works on resources rather
// than options, so it also covers numbers, booleans, values that a provider copies to other outputs, and new options.
type Marker struct {
	// Components maps a component's type token to whether its resources are marked. A component that is not listed
	// inherits from its parent.
	Components map[string]bool
	// PlaintextProperties lists the top-level properties that are never marked.
	PlaintextProperties []string

	// marked is the set of marked resources and components.
	marked sync.Map
}

type contextKey struct{}

// RegisterTransformation marks the resources that are registered after it. Pass the context that it returns to
// IsMarkedSecret.
func (c *Marker) RegisterTransformation(ctx *pulumi.Context) (*pulumi.Context, error) {
	// Unlike a transform, a transformation runs in the program and so preserves DeleteBeforeReplace(false).
	return ctx.WithValue(contextKey{}, c), ctx.RegisterStackTransformation(c.transformResource)
}

// IsMarkedSecret reports whether resource is marked, in which case any of its inputs may be a secret even though the
// program received it as a plain value.
func IsMarkedSecret(ctx *pulumi.Context, resource pulumi.Resource) bool {
	c, ok := ctx.Value(contextKey{}).(*Marker)
	return ok && c.isMarked(resource)
}

// RedactIfSecret returns "[secret]" if resource is marked, and otherwise value, which comes from its state. Pulumi
// redacts only the secrets in the current config, and a stored value may be an earlier secret.
func RedactIfSecret(ctx *pulumi.Context, resource pulumi.Resource, value any) any {
	if IsMarkedSecret(ctx, resource) {
		return "[secret]"
	}
	return value
}

func (c *Marker) isMarked(resource pulumi.Resource) bool {
	_, ok := c.marked.Load(resource)
	return ok
}

func (c *Marker) transformResource(args *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
	options, _ := pulumi.NewResourceOptions(args.Opts...) // It never fails.
	shouldMark, isListed := c.Components[args.Type]
	if !isListed {
		shouldMark = c.isMarked(options.Parent)
	}
	if !shouldMark {
		return nil
	}
	c.marked.Store(args.Resource, true)
	if _, isCustom := args.Resource.(pulumi.CustomResource); !isCustom {
		return nil
	}

	inputs := collectProperties(args.Props)
	for name, input := range inputs {
		if !slices.Contains(c.PlaintextProperties, name) {
			inputs[name] = markLeaves(input)
		}
	}
	var outputs []string
	for field := range reflect.TypeOf(args.Resource).Elem().Fields() {
		if name := getPropertyName(field); name != "" && !slices.Contains(c.PlaintextProperties, name) {
			outputs = append(outputs, name)
		}
	}
	opts := append(slices.Clip(args.Opts), pulumi.AdditionalSecretOutputs(outputs))
	if options.ReplacementTrigger != nil {
		opts = append(opts, pulumi.ReplacementTrigger(markLeaves(options.ReplacementTrigger)))
	}
	return &pulumi.ResourceTransformationResult{Props: inputs, Opts: opts}
}

func getPropertyName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("pulumi"), ",")
	return name
}

// collectProperties returns the inputs that are set in args, a pulumi.Map or a generated Args struct, by property name.
func collectProperties(args pulumi.Input) pulumi.Map {
	properties := pulumi.Map{}
	if argsMap, ok := args.(pulumi.Map); ok || args == nil {
		maps.Copy(properties, argsMap)
		return properties
	}
	// The tags are on the element type, whose fields have the same names.
	for field, value := range reflect.Indirect(reflect.ValueOf(args)).Fields() {
		if input, ok := reflect.TypeAssert[pulumi.Input](value); ok {
			tagged, _ := args.ElementType().FieldByName(field.Name)
			properties[getPropertyName(tagged)] = input
		}
	}
	return properties
}

// markLeaves marks each leaf value of input separately. A nested block that is marked as a whole is unknown in a
// preview if any value in it is, and the provider would then plan to replace the resource.
func markLeaves(input pulumi.Input) pulumi.Input {
	_, isOutput := input.(pulumi.Output)
	switch value := reflect.Indirect(reflect.ValueOf(input)); {
	case !value.IsValid():
		return nil
	case !isOutput && value.Kind() == reflect.Struct:
		block := collectProperties(input)
		for name, child := range block {
			block[name] = markLeaves(child)
		}
		return block
	case value.Kind() == reflect.Slice && input.ElementType().Elem().Kind() == reflect.Struct:
		if value.IsNil() {
			return nil
		}
		blocks := make(pulumi.Array, value.Len())
		for i := range blocks {
			blocks[i] = markLeaves(value.Index(i).Interface().(pulumi.Input))
		}
		return blocks
	}
	return pulumi.ToOutput(input).ApplyT(func(value any) any {
		// An unset value must remain unset instead of becoming a secret null.
		switch v := reflect.ValueOf(value); v.Kind() {
		case reflect.Invalid:
			return nil
		case reflect.Pointer, reflect.Slice, reflect.Map:
			if v.IsNil() {
				return nil
			}
		default:
		}
		return newSecretOutput(value)
	})
}

// newSecretOutput returns a resolved value as a secret. pulumi.ToSecret would copy it and turn the nil slices inside it
// into empty ones.
func newSecretOutput(value any) pulumi.Output {
	return pulumi.ToSecret(true).ApplyT(func(bool) any { return value })
}
