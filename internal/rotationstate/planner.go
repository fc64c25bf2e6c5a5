package rotationstate

import (
	"cmp"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/engine/secrets"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/validate"
)

// planner decides the name of one rotation in one run. It loads the stored record, decides whether to rotate, proposes
// the next record to the engine, and adopts the record that the engine returns.
type planner struct {
	ctx       *pulumi.Context
	args      Args
	component pulumi.ComponentResource
	// parent is the component's parent, or nil.
	parent pulumi.Resource
	prior  priorstate.ComponentState
	// stateUnavailable is true if the engine did not pass the stored state, as in a destroy or a refresh.
	stateUnavailable bool
	// isRecordSecret is true if the record must be stored as a secret.
	isRecordSecret bool
	// lastActiveName is the last name that was known to be active at the start of the run.
	lastActiveName string

	input    generation.DecisionInput
	decision generation.Decision
	// record is the proposed record at first, and then the one that the engine returned.
	record generation.Record
	status atomic.Pointer[Status]
}

func newPlanner(
	ctx *pulumi.Context, component pulumi.ComponentResource, args Args, opts []pulumi.ResourceOption,
) (*planner, error) {
	var problems validate.Problems
	problems.AddNested("key", ValidateKey(args.Key, cmp.Or(args.MaxNameLength, defaultMaxNameLength)))
	schedule, err := generation.ParsePolicy(args.Policy.Schedule, args.Policy.TimeZone, args.Policy.Window)
	problems.AddNested("policy", err)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return nil, err
	}
	args.Inputs = maps.Clone(args.Inputs)
	p := &planner{ctx: ctx, args: args, component: component, parent: options.Parent}
	p.status.Store(&Status{})
	p.input.Schedule, p.input.Enabled = schedule, args.Policy.Enabled == nil || *args.Policy.Enabled
	_, p.input.TokenIsID = args.Policy.Token.(pulumi.IDInput)
	p.input.Now, err = GetCurrentTime(ctx)
	return p, err
}

// decideRotation returns a pulumi.Bool that is true if this run generates a new name, or an unknown value if an input
// is unknown.
func (p *planner) decideRotation() (pulumi.Input, error) {
	existing, err := p.loadRecord()
	if err != nil {
		return nil, err
	}
	known, err := p.resolveDesiredGeneration()
	if err != nil {
		return nil, err
	}
	if !known {
		p.assumeRotation(existing)
		return outputs.NewUnknown(), nil
	}
	if existing != nil && p.args.Inspect != nil {
		existing.IsDue, existing.Now = p.isScheduledRotationDue(existing.Name), p.input.Now
		if p.input.Inspection, err = p.args.Inspect(*existing); err != nil {
			return nil, err
		}
	}

	p.decision = generation.DecideRotation(p.input)
	p.record = p.decision.Record
	return pulumi.Bool(p.decision.HasNewName), nil
}

// assumeRotation makes a preview with an unknown input show a rotation. existing may be nil.
func (p *planner) assumeRotation(existing *ExistingResource) {
	p.decision.HasNewName = true
	p.decision.Reasons = []string{"an input is not known until the update, which may not rotate if it is unchanged"}
	if existing != nil {
		p.record.Retired = []generation.Ref{{Scope: existing.Scope, Name: existing.Name}}
	}
	if p.input.Stored != nil {
		p.record.Orphaned = p.input.Stored.Orphaned
	}
}

// isScheduledRotationDue reports whether the schedule requires replacing the current generation, or the previous one if
// that is still the resource in state, whose name is nameInState.
func (p *planner) isScheduledRotationDue(nameInState string) bool {
	if p.input.IsDue(p.input.Stored.Current) {
		return true
	}
	previous := p.input.Stored.Previous
	return previous != nil && previous.Name == nameInState && p.input.IsDue(*previous)
}

// resolveDesiredGeneration waits for the inputs and computes the generation that they describe. known is false if any
// of them is unknown.
func (p *planner) resolveDesiredGeneration() (known bool, err error) {
	scope, err := outputs.Await[string](p.ctx, p.args.Scope)
	if err != nil {
		return false, err
	}
	token, err := outputs.Await[string](p.ctx, p.args.Policy.Token)
	if err != nil {
		return false, err
	}
	known = scope.Known && token.Known
	p.isRecordSecret = p.isRecordSecret || token.Secret

	desired := generation.Generation{
		Scope: scope.Value, Key: p.args.Key, Summary: map[string]string{},
		MayBeSecret: secrets.IsMarkedSecret(p.ctx, p.component),
	}
	if trimmed := strings.TrimSpace(token.Value); trimmed != "" {
		desired.Token = generation.ComputeDigest(trimmed)
	}
	values := map[string]any{}
	for path, input := range p.args.Inputs {
		resolved, err := outputs.Await[any](p.ctx, input)
		if err != nil {
			return false, err
		}
		known = known && resolved.Known
		p.isRecordSecret = p.isRecordSecret || resolved.Secret
		values[path] = resolved.Value
		generation.SummarizeInput(path, resolved.Value, resolved.Secret, desired.Summary)
	}
	desired.Hash = generation.HashInputs(values)
	p.input.Desired = desired
	return known, nil
}

func (p *planner) isScheduleEnabled() bool { return p.input.Schedule != nil && p.input.Enabled }

// formatNextScheduledTime is an ApplyT callback for the name. Like the record, its result is unknown in a preview that
// generates a name.
func (p *planner) formatNextScheduledTime(string) pulumi.AnyOutput {
	switch {
	case !p.isScheduleEnabled():
		return pulumi.Any("")
	case p.status.Load().HasNewName && p.ctx.DryRun():
		return pulumi.Any(outputs.NewUnknown())
	}
	return pulumi.Any(p.record.Current.Due.Format(time.RFC3339))
}
