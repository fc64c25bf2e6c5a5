// Package gate delays the registration of resources until a check has passed, so that a rejected edit changes nothing
// even in an update without a preview.
//
// A check usually needs outputs or prior state, so it cannot run before the constructor returns. Instead the
// constructor passes an input that all of its resources depend on, such as the project, through Gate.Block. The SDK
// registers a resource only after its inputs have resolved, and not at all if one has failed.
//
// Never make a component resource or a constructor wait for a gate: the engine passes prior state to a component when
// it registers, and the stack's own check needs that of every component.
//
// A transformation cannot add the gate to every custom resource. The SDK keeps only the options of the last
// transformation that returns any, and in a destroy a constructor waits for its rotation's Stash, which would deadlock.
// TestRejectedEditRegistersNoCustomResource in package stacks fails for a resource that bypasses a gate.
package gate

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
)

// Gate is the pending result of a check. It adds no dependency, secretness or unknown value to the inputs that it
// blocks, so it leaves no trace in state. The zero value is not usable.
type Gate struct {
	passed pulumi.BoolOutput
}

// New runs check on another goroutine, in previews too, and returns its result as a Gate. check may await outputs.
func New(check func() error) Gate {
	passed := pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) (bool, error) { return true, check() })
	return Gate{passed: passed.(pulumi.BoolOutput)}
}

// NewAfterRegistration is New for a check that reads the prior state of component, which is available once component
// is registered.
func NewAfterRegistration(ctx *pulumi.Context, component pulumi.Resource, check func() error) Gate {
	return New(func() error {
		if _, err := outputs.Await[pulumi.URN](ctx, component.URN()); err != nil {
			return err
		}
		return check()
	})
}

// NewPending returns a Gate for a check that the caller runs later. The caller must call resolve exactly once, with the
// check's error or nil; otherwise the program never ends.
func NewPending() (pending Gate, resolve func(error)) {
	result := make(chan error, 1)
	return New(func() error { return <-result }), func(err error) { result <- err }
}

// Block returns input as an output that resolves after the check has passed, and fails if the check fails. If input
// fails too, its error takes precedence.
func (g Gate) Block(input pulumi.StringInput) pulumi.StringOutput {
	return g.BlockOptional(input).Elem()
}

// BlockOptional is Block for an input that may be nil, which stays unset.
func (g Gate) BlockOptional(input pulumi.StringInput) pulumi.StringPtrOutput {
	if input == nil {
		return g.Compute[pulumi.StringPtrOutput](func() *string { return nil })
	}
	return pulumi.All(input.ToStringOutput(), g.passed).ApplyT(func(values []any) *string {
		return new(values[0].(string))
	}).(pulumi.StringPtrOutput)
}

// Compute calls compute after the check has passed, for a value that depends on what the check found. O is the output
// type of T.
func (g Gate) Compute[O pulumi.Output, T any](compute func() T) O {
	return g.passed.ApplyT(func(bool) T { return compute() }).(O)
}
