// Package rotationstate tracks the generations of one resource in Pulumi's state. It implements the public rotation
// component, and adds what node pools and VMs need.
package rotationstate

import (
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/validate"
)

// Type is the component's type token.
const Type = "poolshift:rotation:Rotation"

const defaultMaxNameLength = 63

// Policy has the same fields as the public rotation.Policy, which converts to it.
type Policy struct {
	Schedule string
	TimeZone string
	Window   time.Duration
	Enabled  *bool
	Token    pulumi.StringInput
}

// Args are the inputs of a rotation.
type Args struct {
	// Key is the prefix of each name.
	Key string
	// MaxNameLength limits the length of a name; 63 if unset.
	MaxNameLength int
	// Inputs are values, plain or pulumi.Input. A change to their hash generates a new name.
	Inputs map[string]any
	// Scope is the location of the resource. A change generates a new name.
	Scope pulumi.StringInput
	// Policy holds the schedule and the token.
	Policy Policy
	// ResourceType is the type token of the resource that uses the name as its `name` input. If it is set and the
	// rotation is that resource's parent, a failed create is retried under a new name.
	ResourceType string
	// Inspect may find additional reasons for a new name in the existing resource. It is called once per preview or
	// update, and may block.
	Inspect func(ExistingResource) (generation.InspectionResult, error)
	// RecordOptions apply to the Stash that stores the rotation's record.
	RecordOptions []pulumi.ResourceOption
	// Seed is shared by several rotations. If it is nil, the rotation registers its own.
	Seed *Seed
	// AncestorState is the stored state of an ancestor, if one has received it, and Parent is the URN of the rotation's
	// parent. If the rotation is not found there, its state is requested from the engine, which also follows aliases.
	AncestorState *priorstate.ComponentState
	Parent        resource.URN
}

// ExistingResource describes the named resource as it is stored in state.
type ExistingResource struct {
	Scope, Name string
	// Summary holds the inputs that the resource was created with, formatted, by path.
	Summary  map[string]string
	Resource priorstate.Resource
	// Subtree are the stored rotation and all of its descendants.
	Subtree priorstate.Resources
	// IsDue is true if the schedule requires a new name at Now.
	IsDue bool
	Now   time.Time
}

// Status is the outcome of a rotation's decision in this run.
type Status struct {
	Scope string
	// Name is empty if a preview cannot know it: for a first generation, if an input is unknown, or if there is no seed
	// in state.
	Name string
	// HasNewName is true if this run generated Name, and so creates the resource.
	HasNewName bool
	// Reasons explain why the name was generated. Scheduled is true if the schedule is the only reason.
	Reasons   []string
	Scheduled bool
	// WasActive is true if an earlier run recorded Name as active.
	WasActive bool
	// ShrinkCount is the record's count of shrinks, and PreviousShrinkCount is its value at the start of the run.
	ShrinkCount, PreviousShrinkCount int
	// StateUnavailable is true in a destroy or a refresh, where the engine keeps the stored name.
	StateUnavailable bool
	// Existing is the resource that was in state at the start of the run, or nil.
	Existing *ExistingResource
	// Retired generations were replaced, in this run or an earlier one, and may still exist. Only the engine may delete
	// them: the state that it passes does not show whether it still tracks them or a user has removed them from state.
	Retired []generation.Ref
	// Orphaned generations never became active, and may exist outside the state.
	Orphaned []generation.Ref
	// Released generations were active and then removed from state, and must not be deleted. Only the run that detects
	// the removal lists them.
	Released []generation.Ref
}

// State names the generations of one resource.
type State struct {
	// Component must be the parent of the resource.
	Component pulumi.ComponentResource

	// Name is the current generation's name.
	Name pulumi.StringOutput
	// NextScheduledTime is the next scheduled time in RFC 3339 format, or empty if the schedule is unset or disabled.
	NextScheduledTime pulumi.StringOutput

	planner *planner
	// decided resolves when the planner's status is final.
	decided pulumi.AnyOutput
}

// RegisterRotation registers component, which must not be registered yet, as a rotation. Call RegisterActiveName on the
// result after registering the resource.
func RegisterRotation(
	ctx *pulumi.Context, name string, component pulumi.ComponentResource, args Args, opts ...pulumi.ResourceOption,
) (*State, error) {
	p, err := newPlanner(ctx, component, args, opts)
	if err != nil {
		return nil, fmt.Errorf("rotation %q: %w", name, err)
	}
	if args.AncestorState != nil {
		p.prior.InheritFrom(args.AncestorState, args.Parent, Type, name)
	}
	if p.stateUnavailable, err = p.prior.RegisterComponent(ctx, Type, name, component, opts...); err != nil {
		return nil, err
	}
	registerStash := p.registerRecord
	if p.stateUnavailable {
		registerStash = p.registerReadOnlyRecord
	}
	stash, err := registerStash(name, pulumi.Composite(pulumi.Parent(component), pulumi.Composite(args.RecordOptions...)))
	if err != nil {
		return nil, err
	}

	s := &State{Component: component, planner: p}
	s.decided = outputs.ComputeAfterRegistration(ctx, stash, func() (pulumi.Input, error) {
		return p.adoptReturnedRecord(stash)
	})
	s.Name = outputs.ConvertOutput[string, pulumi.StringOutput](s.decided)
	nextScheduledTime := s.Name.ApplyT(p.formatNextScheduledTime).(pulumi.AnyOutput)
	s.NextScheduledTime = outputs.ConvertOutput[string, pulumi.StringOutput](nextScheduledTime)
	return s, nil
}

// ValidateKey returns an error unless key is a valid prefix for a name of at most maxNameLength characters.
func ValidateKey(key string, maxNameLength int) error {
	var problems validate.Problems
	if key == "" {
		problems.Addf("", "the name is empty")
	}
	problems.CheckName("", key, maxNameLength-generation.SuffixLength)
	return problems.Err()
}

// AwaitStatus waits until the name is decided and returns the final status. It blocks, so call it from an ApplyT
// callback or a hook.
func (s *State) AwaitStatus() (Status, error) {
	_, err := outputs.Await[any](s.planner.ctx, s.decided)
	return s.CurrentStatus(), err
}

// CurrentStatus returns the status without waiting, so it may be incomplete.
func (s *State) CurrentStatus() Status { return *s.planner.status.Load() }
