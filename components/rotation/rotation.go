// Package rotation decides when a resource must be replaced. It gives the resource the name <key>-<hash>-<nonce>, and
// generates a new name when an input changes, a scheduled time passes, the token changes, or the last create failed.
package rotation

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
)

// Type is the component's type token.
const Type = rotationstate.Type

// Args are the inputs of a Rotation.
type Args struct {
	// Key is the prefix of each name.
	Key string
	// MaxNameLength limits the length of a name; 63 if unset.
	MaxNameLength int
	// Inputs are values, plain or pulumi.Input. A change to any of them generates a new name. Zero values and the
	// order of a list of strings are ignored.
	Inputs map[string]any
	// Scope is the location of the resource. A change generates a new name.
	Scope pulumi.StringInput
	// Policy holds the schedule and the token.
	Policy Policy
	// ResourceType is the type token of the resource that uses the name as its `name` input. If it is set and the
	// Rotation is that resource's parent, a failed create is retried under a new name.
	ResourceType string
}

// Rotation names the generations of one resource.
type Rotation struct {
	pulumi.ResourceState

	// Name is the current generation's name.
	Name pulumi.StringOutput
	// NextTick is the next scheduled time in RFC 3339 format, or empty if the schedule is unset or disabled.
	NextTick pulumi.StringOutput
}

// New registers a Rotation.
func New(ctx *pulumi.Context, name string, args *Args, opts ...pulumi.ResourceOption) (*Rotation, error) {
	args = specs.CopyArgs(args)
	r := &Rotation{}
	state, err := rotationstate.RegisterRotation(ctx, name, r, rotationstate.Args{
		Key: args.Key, MaxNameLength: args.MaxNameLength, Inputs: args.Inputs, Scope: args.Scope,
		Policy: rotationstate.Policy(args.Policy), ResourceType: args.ResourceType,
	}, opts...)
	if err != nil {
		return nil, err
	}
	r.Name, r.NextTick = state.Name, state.NextScheduledTime
	return r, state.RegisterActiveName(nil)
}
