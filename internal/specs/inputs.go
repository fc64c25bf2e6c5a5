package specs

import (
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// ConstantString returns the value of a constant input, or "" for nil and for an output.
func ConstantString(input pulumi.StringInput) string {
	value, _ := input.(pulumi.String)
	return string(value)
}

// ConstantStringList returns the items of a constant list, with "" for each item that is an output.
func ConstantStringList(input pulumi.StringArrayInput) []string {
	items, _ := input.(pulumi.StringArray)
	var values []string
	for _, item := range items {
		values = append(values, ConstantString(item))
	}
	return values
}

// ConstantStringMap returns the entries of a constant map, with "" for each value that is an output.
func ConstantStringMap(input pulumi.StringMapInput) map[string]string {
	entries, _ := input.(pulumi.StringMap)
	values := make(map[string]string, len(entries))
	for key, value := range entries {
		values[key] = ConstantString(value)
	}
	return values
}

// ToOptionalString returns value as an optional provider input, which is unset if value is empty.
func ToOptionalString(value string) pulumi.StringPtrInput {
	if value == "" {
		return nil
	}
	return pulumi.String(value)
}

// ToOptionalInt returns value as an optional provider input, which is unset if value is 0.
func ToOptionalInt(value int) pulumi.IntPtrInput {
	if value == 0 {
		return nil
	}
	return pulumi.Int(value)
}

// ToOptionalInput returns input as an optional provider input, which is unset if input is nil.
func ToOptionalInput(input pulumi.StringInput) pulumi.StringPtrInput {
	if input == nil {
		return nil
	}
	return input.ToStringOutput()
}

// ConvertInput applies convert to the value of an option's input field, which Normalize has set. T is the option's
// plain type, and O is the output type of U.
func ConvertInput[O pulumi.Output, T, U any](input pulumi.Input, convert func(T) U) O {
	return pulumi.ToOutput(input).ApplyT(func(value any) U { return convert(value.(T)) }).(O)
}

// MergeDefaultEntries returns input merged with defaults. For a key that both have, the value of input is used.
func MergeDefaultEntries(input pulumi.StringMapInput, defaults map[string]string) pulumi.StringMapInput {
	mergeEntries := func(entries pulumi.StringMap) pulumi.StringMap {
		merged := pulumi.ToStringMap(defaults)
		maps.Copy(merged, entries)
		return merged
	}
	if constant, isConstant := input.(pulumi.StringMap); isConstant || input == nil {
		return mergeEntries(constant)
	}
	return input.ToStringMapOutput().ApplyT(func(entries map[string]string) pulumi.StringMapOutput {
		return mergeEntries(pulumi.ToStringMap(entries)).ToStringMapOutput()
	}).(pulumi.StringMapOutput)
}
