// Package priorstate reads the resources that the previous update stored in Pulumi's state.
package priorstate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
)

const createdHookName = "poolshift:created"

// ComponentState holds the stored state of a component and its descendants. It is a read-only state migration: the
// engine calls that with the state, following aliases, before it registers the component.
type ComponentState struct {
	// resources is nil until the state has been received.
	resources atomic.Pointer[[]Resource]

	indexOnce sync.Once
	// subtrees maps each URN to that resource followed by its descendants. getSubtree builds it on first use.
	subtrees map[string][]Resource
}

// NewOption returns the resource option that attaches p to a component.
func (p *ComponentState) NewOption() pulumi.ResourceOption {
	return pulumi.StateMigrations([]pulumi.StateMigration{p.receiveState})
}

// NewOptionForType is Option for a constructor that passes its options to several components. It attaches p only to the
// component of type typeToken.
func (p *ComponentState) NewOptionForType(typeToken string) pulumi.ResourceOption {
	return pulumi.StateMigrations([]pulumi.StateMigration{
		func(ctx context.Context, args *pulumi.StateMigrationArgs) (*pulumi.StateMigrationResult, error) {
			if string(resource.URN(args.URN).Type()) != typeToken {
				return nil, nil
			}
			return p.receiveState(ctx, args)
		},
	})
}

// InheritFrom fills p from ancestor's state, if that contains the component with the given parent, typeToken and name.
// Call it after ancestor's component is registered and before p's is.
//
// It avoids a state migration, for which the engine waits until all running steps have ended and starts no others.
// With one migration per pool, a preview would process the pools sequentially and block the rest of the program.
func (p *ComponentState) InheritFrom(ancestor *ComponentState, parent resource.URN, typeToken, name string) {
	if subtree := ancestor.getSubtree(NewChildURN(parent, typeToken, name)); subtree != nil {
		p.resources.Store(&subtree)
	}
}

func (p *ComponentState) getSubtree(root resource.URN) []Resource {
	p.indexOnce.Do(func() {
		p.subtrees = map[string][]Resource{}
		parents := map[string]string{}
		for _, stored := range p.Resources() {
			parents[stored.URN] = stored.Parent
			for urn := stored.URN; urn != ""; urn = parents[urn] {
				p.subtrees[urn] = append(p.subtrees[urn], stored)
			}
		}
	})
	return p.subtrees[string(root)]
}

// createdComponents records the components that this run creates.
type createdComponents struct{ urns sync.Map }

// RegisterComponent registers component. Unless p has inherited its state, it attaches p and waits for the
// registration.
//
// stateUnavailable is true if the engine has neither passed the state nor created the component. That is expected in a
// destroy, in a refresh, and for a new component that a targeted run skips. In any other run it means that the state
// migration was not called.
func (p *ComponentState) RegisterComponent(
	ctx *pulumi.Context, typeToken, name string, component pulumi.ComponentResource, opts ...pulumi.ResourceOption,
) (stateUnavailable bool, err error) {
	created, _ := engine.GetSingleton(ctx, func() (*createdComponents, error) { return &createdComponents{}, nil })
	hook, err := engine.RegisterHook(ctx, createdHookName, func(_ context.Context, step engine.Step) error {
		created.urns.Store(string(step.URN), true)
		return nil
	})
	if err != nil {
		return false, err
	}
	// The hook is always bound, because the engine writes the whole state for each resource whose hooks change.
	binding := &pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{hook}}
	options := pulumi.Composite(pulumi.Composite(opts...), pulumi.ResourceHooks(binding))
	if p.resources.Load() != nil {
		return false, ctx.RegisterComponentResource(typeToken, name, component, options)
	}
	if err := ctx.RegisterComponentResource(typeToken, name, component, options, p.NewOption()); err != nil {
		return false, err
	}
	urn, err := outputs.Await[string](ctx, component.URN())
	_, isCreated := created.urns.Load(urn.Value)
	return engine.CallsHooks(ctx) && !isCreated && p.resources.Load() == nil, err
}

// receiveState is a pulumi.StateMigration that changes nothing.
func (p *ComponentState) receiveState(
	_ context.Context, args *pulumi.StateMigrationArgs,
) (*pulumi.StateMigrationResult, error) {
	resources := make([]Resource, 0, len(args.OldState))
	for _, state := range args.OldState {
		stored, err := decodeResource(state)
		if err != nil {
			return nil, fmt.Errorf("decoding the state of %s: %w", args.URN, err)
		}
		// A resource that is pending replacement has already been deleted.
		if !stored.PendingReplacement {
			resources = append(resources, stored)
		}
	}
	p.resources.Store(&resources)
	return nil, nil
}

// decodeResource decodes one resource of the state. It modifies state.
func decodeResource(state map[string]any) (Resource, error) {
	stored := Resource{HasSecretInputs: containsSecret(state["inputs"])}
	// These three are most of the state and the engine is blocked meanwhile, so they skip the JSON conversion.
	inputs, storedOutputs := engine.UnwrapSecrets(state["inputs"]), engine.UnwrapSecrets(state["outputs"])
	state["inputs"], state["outputs"], state["stackTrace"] = nil, nil, nil
	err := engine.ConvertJSON(engine.UnwrapSecrets(state), &stored)
	stored.Inputs, _ = inputs.(map[string]any)
	stored.Outputs, _ = storedOutputs.(map[string]any)
	return stored, err
}

func containsSecret(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return value[sig.Key] == sig.Secret || slices.ContainsFunc(slices.Collect(maps.Values(value)), containsSecret)
	case []any:
		return slices.ContainsFunc(value, containsSecret)
	}
	return false
}

// Resources returns the stored component followed by its descendants, once the component is registered. It is empty for
// a new component, and in a destroy or a refresh, where the engine runs no migrations. It omits resources that have
// been replaced and are pending deletion.
func (p *ComponentState) Resources() Resources {
	if stored := p.resources.Load(); stored != nil {
		return *stored
	}
	return nil
}

// ListByType returns the stored resources of type typeToken.
func (p *ComponentState) ListByType(typeToken string) []Resource {
	var matches []Resource
	for _, stored := range p.Resources() {
		if stored.Type == typeToken {
			matches = append(matches, stored)
		}
	}
	return matches
}

// FindFirstByType returns the first stored resource of type typeToken, or the zero Resource if there is none.
func (p *ComponentState) FindFirstByType(typeToken string) Resource {
	return append(p.ListByType(typeToken), Resource{})[0]
}

// IsNew reports whether the component has no stored Stash. The component's own presence in state is not enough: an
// update that skips the preview and is then rejected has already stored its components.
func (p *ComponentState) IsNew() bool { return len(p.ListByType(StashType)) == 0 }
