package priorstate

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
)

// StashType is the type token of pulumi.Stash.
const StashType = "pulumi:index:Stash"

// StashInputs are the inputs of a Stash that stores a T.
type StashInputs[T any] struct {
	Input T `json:"input"`
}

// EncodeStashInput encodes value, a struct with JSON tags, as the input of a Stash of the given kind.
func EncodeStashInput(kind string, value any) (pulumi.Input, error) {
	fields := map[string]any{"kind": kind}
	err := engine.ConvertJSON(value, &fields)
	return pulumi.ToMap(fields), err
}

// IsStashOfKind reports whether r is a Stash whose input is an object of the given kind.
func (r Resource) IsStashOfKind(kind string) bool {
	input, _ := r.Inputs["input"].(map[string]any)
	return r.Type == StashType && input["kind"] == kind
}

// DecodeStash decodes the input of the first Stash of the given kind. It returns nil if there is none.
func (r Resources) DecodeStash[T any](kind string) (*T, error) {
	for _, stored := range r {
		if stored.IsStashOfKind(kind) {
			inputs, err := stored.DecodeInputs[StashInputs[*T]]()
			if err != nil {
				return nil, err
			}
			return inputs.Input, nil
		}
	}
	return nil, nil
}

// DecodeStash decodes the input of the first stored Stash of the given kind. It returns nil if there is none.
func (p *ComponentState) DecodeStash[T any](kind string) (*T, error) {
	return p.Resources().DecodeStash[T](kind)
}
