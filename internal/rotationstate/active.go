package rotationstate

import (
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/generation"
)

// These outputs record that a name has been active, and are a stored format. A component's outputs are written after
// its children exist, whichever resources the run targets, and are kept when a child is removed from state.
const (
	// servedOutput is an output of the rotation.
	servedOutput = "served"
	// nameOutput is an output of a pool's or a VM's component. State of format version 1 has no other such record.
	nameOutput = "name"
)

// RegisterActiveName registers the rotation's outputs, which completes it. name is the resource's `name` output, or nil
// if the caller does not delete orphaned generations. Once name resolves, it is recorded as active; if the resource is
// later removed from state, it is released instead of deleted.
func (s *State) RegisterActiveName(name pulumi.StringInput) error {
	p := s.planner
	if p.stateUnavailable {
		return nil // The stored outputs are kept as long as no others are registered.
	}
	if name == nil {
		return p.ctx.RegisterResourceOutputs(p.component, pulumi.Map{})
	}
	activeName := outputs.ComputeAfterRegistration(p.ctx, p.component, func() (pulumi.Input, error) {
		status, err := s.AwaitStatus()
		if err != nil {
			return nil, err
		}
		registered, err := outputs.Await[string](p.ctx, name)
		if err != nil {
			return nil, err
		}
		if !registered.Known && p.ctx.DryRun() {
			return outputs.NewUnknown(), nil
		}
		// A failed or skipped step returns no name. A resource that the run does not target returns its stored name,
		// even if its create failed.
		isCurrent := registered.Value != "" && registered.Value == status.Name
		hasFailed := registered.Value == p.input.NameInState && p.input.Inspection.Failed
		if !isCurrent || hasFailed {
			return pulumi.String(p.lastActiveName), nil
		}
		return pulumi.String(status.Name), nil
	})
	return p.ctx.RegisterResourceOutputs(p.component, pulumi.Map{servedOutput: activeName})
}

// loadLastActiveName determines, from the stored rotation component, whether the record's current name has been active.
func (p *planner) loadLastActiveName(rotation priorstate.Resource) error {
	currentName := p.input.Stored.Current.Name
	p.lastActiveName, _ = rotation.Outputs[servedOutput].(string)
	if p.lastActiveName != currentName && p.input.NameInState != currentName && p.parent != nil {
		parentOutputs, err := engine.ReadPreviousOutputs(p.ctx, p.parent)
		if err != nil {
			return fmt.Errorf("checking whether %s has been active: %w", currentName, err)
		}
		// The parent may be a user's component, whose output can have any type.
		name, _ := parentOutputs[nameOutput].(string)
		// A refresh or a targeted run erases the name output if the resource is not in state. In format version 1 that
		// may have been the only record, so the resource is assumed to have been active.
		isNameErased := len(parentOutputs) > 0 && (name == "" || name == plugin.UnknownStringValue)
		isFormat1 := p.input.Stored.NameCount == 0
		isAssumedActive := isNameErased && isFormat1 && p.input.NameInState == ""
		if name == currentName || isAssumedActive {
			p.lastActiveName = currentName
		}
	}
	p.input.WasActive = p.lastActiveName == currentName
	return nil
}

// ListOrphanCandidates is for a delete hook on the record. orphaned are the generations that never became active.
// unconfirmed holds the last generation unless that is known to have been active. It may be in state, or may have been
// created just before a run was killed, so delete it only if it has failed.
func ListOrphanCandidates(step engine.Step) (unconfirmed, orphaned []generation.Ref, err error) {
	inputs, err := step.DecodeInputs[priorstate.StashInputs[generation.Record]]()
	if err != nil {
		return nil, nil, err
	}
	last, orphaned := inputs.Input.Current.Ref(), inputs.Input.Orphaned
	resources, err := priorstate.ReadCachedStackResources(step)
	if err != nil {
		step.Warnf("cannot check whether %s was active, so it will not be deleted unless it is in Pulumi's state: %v",
			last.Name, err)
		return nil, orphaned, nil
	}
	for _, stored := range resources {
		recordsLastName := stored.Outputs[servedOutput] == last.Name || stored.Outputs[nameOutput] == last.Name
		if recordsLastName && strings.HasPrefix(stored.Type, "poolshift:") {
			return nil, orphaned, nil
		}
	}
	return []generation.Ref{last}, orphaned, nil
}
