package rotationstate

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/generation"
)

// recordKind is the kind of the Stash that stores a generation.Record. It is a stored format.
const recordKind = "rotation"

const stateUnavailableMessage = "Pulumi has state for this resource but did not pass it to Poolshift, which would " +
	"treat it as new and replace it without checks. The resource was not changed. Check that no transformation drops " +
	"the StateMigrations or ResourceHooks option; if the Pulumi CLI was upgraded, downgrade it or upgrade Poolshift"

// registerRecord registers the Stash with the record that this run proposes.
func (p *planner) registerRecord(name string, opts pulumi.ResourceOption) (stash *pulumi.Stash, err error) {
	registerStash := func(seed *Seed) error {
		p.input.Seed = seed.storedHex
		hasNewName := outputs.ComputeAfterRegistration(p.ctx, p.component, p.decideRotation)
		if err := seed.addDecision(hasNewName); err != nil {
			return err
		}
		record := outputs.ComputeAfterRegistration(p.ctx, p.component, func() (pulumi.Input, error) {
			decided, err := outputs.Await[bool](p.ctx, hasNewName)
			if err != nil || !decided.Known {
				return outputs.NewUnknown(), err
			}
			return p.proposeRecord(seed)
		})
		stash, err = pulumi.NewStash(p.ctx, name, &pulumi.StashArgs{Input: record}, opts)
		return err
	}
	if p.args.Seed != nil {
		err = registerStash(p.args.Seed)
	} else {
		err = RegisterWithSeed(p.ctx, name, p.component, &p.prior, registerStash)
	}
	return stash, err
}

// registerReadOnlyRecord registers the Stash with an invalid input, and waits for the response. A destroy or a refresh
// ignores inputs and returns the stored record. A preview or an update validates them and fails, whatever a
// transformation has done to the options; the engine's error quotes the input, which explains the real cause.
func (p *planner) registerReadOnlyRecord(name string, opts pulumi.ResourceOption) (*pulumi.Stash, error) {
	stash, invalidInputs := &pulumi.Stash{}, pulumi.Map{"stop": pulumi.String(stateUnavailableMessage)}
	if err := p.ctx.RegisterResource(priorstate.StashType, name, invalidInputs, stash, opts); err != nil {
		return nil, err
	}
	_, err := outputs.Await[string](p.ctx, stash.URN())
	return stash, err
}

// loadRecord reads the stored record, and returns the stored resource of type Args.ResourceType if there is one.
func (p *planner) loadRecord() (*ExistingResource, error) {
	resources := p.prior.Resources()
	record, err := resources.DecodeStash[generation.Record](recordKind)
	if record == nil {
		return nil, err
	}
	p.input.Stored = record
	// The record remains secret after its secret inputs are removed, because it keeps their hash and the token's digest.
	p.isRecordSecret = slices.ContainsFunc(resources, func(stored priorstate.Resource) bool {
		return stored.IsStashOfKind(recordKind) && stored.HasSecretInputs
	})
	if p.args.ResourceType == "" {
		p.input.NameInState = record.Current.Name
		return nil, nil
	}

	existing, err := findNamedResource(resources, p.args.ResourceType, record)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		p.input.NameInState, p.input.Retained = existing.Name, existing.Resource.RetainOnDelete
		p.status.Store(&Status{Existing: existing})
	}
	return existing, p.loadLastActiveName(resources[0])
}

// findNamedResource returns the first of resources whose type is typeToken, with the scope and summary of its
// generation in record. It returns nil if there is none.
func findNamedResource(
	resources priorstate.Resources, typeToken string, record *generation.Record,
) (*ExistingResource, error) {
	index := slices.IndexFunc(resources, func(stored priorstate.Resource) bool { return stored.Type == typeToken })
	if index < 0 {
		return nil, nil
	}
	type namedInputs struct {
		Name string `json:"name"`
	}
	inputs, err := resources[index].DecodeInputs[namedInputs]()
	if err != nil {
		return nil, err
	}
	matching := record.Current
	if record.Previous != nil && record.Previous.Name == inputs.Name {
		matching = *record.Previous
	}
	return &ExistingResource{
		Scope: matching.Scope, Name: inputs.Name, Summary: matching.Summary,
		Resource: resources[index], Subtree: resources,
	}, nil
}

// proposeRecord returns the Stash's input.
func (p *planner) proposeRecord(seed *Seed) (pulumi.Input, error) {
	if p.decision.HasNewName {
		// A preview knows the name only if the nonce can be derived from the stored seed.
		nonce := p.decision.Nonce
		if nonce == "" && !p.ctx.DryRun() {
			newSeed, err := seed.awaitNewValue()
			if err != nil {
				return nil, err
			}
			nonce = p.input.DeriveNonce(newSeed)
		}
		if nonce != "" {
			p.record = p.decision.BuildRecord(nonce)
		}
		// A new record contains the next scheduled time. A saved plan must not pin it, because the update may run later.
		if p.ctx.DryRun() {
			return outputs.NewUnknown(), nil
		}
	}
	input, err := priorstate.EncodeStashInput(recordKind, p.record)
	if p.isRecordSecret {
		// The full hash would allow an offline guessing attack on a weak secret.
		input = pulumi.ToSecret(input)
	}
	return input, err
}

// adoptReturnedRecord sets the final status from the record that the engine returned, and returns the name. In a
// destroy, a refresh or a run that targets other resources, the engine returns the stored record, not the proposed one.
func (p *planner) adoptReturnedRecord(stash *pulumi.Stash) (pulumi.Input, error) {
	returned, err := outputs.Await[map[string]any](p.ctx, stash.Input)
	if err != nil {
		return nil, err
	}
	status, proposedName := *p.status.Load(), p.record.Current.Name
	if returned.Value == nil {
		// Either a preview generates a name, or the record is not in state and this run does not create it.
		scope, err := outputs.Await[string](p.ctx, p.args.Scope)
		if err != nil {
			return nil, err
		}
		status.Scope, status.HasNewName = scope.Value, p.decision.HasNewName && p.ctx.DryRun()
		if status.HasNewName {
			status.Name = proposedName
		}
	} else {
		if p.record, err = engine.DecodeProperties[generation.Record](returned.Value); err != nil {
			return nil, err
		}
		status.Scope, status.Name, status.StateUnavailable = p.record.Current.Scope, p.record.Current.Name, p.stateUnavailable
		status.HasNewName = p.decision.HasNewName && status.Name == proposedName
	}
	status.Retired, status.Orphaned, status.Released = p.record.Retired, p.record.Orphaned, p.input.ListReleased()
	status.ShrinkCount, status.PreviousShrinkCount = p.record.ShrinkCount,
		cmp.Or(p.input.Stored, &generation.Record{}).ShrinkCount
	status.Reasons, status.Scheduled = p.decision.Reasons, p.decision.Scheduled
	status.WasActive = status.Name != "" && status.Name == p.lastActiveName
	p.status.Store(&status)

	if err := errors.Join(p.logReleased(status), p.logDecision(status)); err != nil || status.Name == "" {
		return outputs.NewUnknown(), err
	}
	return pulumi.String(status.Name), nil
}
