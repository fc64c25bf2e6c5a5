package priorstate

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"

	"github.com/poolshift/poolshift/internal/engine"
)

// Resource is a resource as the previous run stored it, with its secrets in plaintext.
type Resource struct {
	URN                string         `json:"urn"`
	Type               string         `json:"type"`
	Parent             string         `json:"parent"`
	ID                 string         `json:"id"`
	Inputs             map[string]any `json:"inputs"`
	Outputs            map[string]any `json:"outputs"`
	RetainOnDelete     bool           `json:"retainOnDelete"`
	PendingReplacement bool           `json:"pendingReplacement"`
	// InitErrors are the errors of a partially failed create whose state the provider has kept.
	InitErrors         []string `json:"initErrors"`
	ReplacementTrigger any      `json:"replacementTrigger"`
	// HasSecretInputs is true if at least one input is stored as a secret.
	HasSecretInputs bool `json:"-"`
}

// Resources is a list of stored resources.
type Resources []Resource

// Name returns the resource's logical name.
func (r Resource) Name() string { return resource.URN(r.URN).Name() }

// DecodeInputs decodes the stored inputs into a struct with JSON tags.
func (r Resource) DecodeInputs[T any]() (T, error) { return r.decodeSection[T]("inputs", r.Inputs) }

// DecodeOutputs decodes the stored outputs into a struct with JSON tags.
func (r Resource) DecodeOutputs[T any]() (T, error) { return r.decodeSection[T]("outputs", r.Outputs) }

func (r Resource) decodeSection[T any](section string, properties map[string]any) (T, error) {
	decoded, err := engine.DecodeProperties[T](properties)
	if err != nil {
		return decoded, fmt.Errorf("decoding the stored %s of %s: %w", section, r.URN, err)
	}
	return decoded, nil
}

// NewChildURN returns the URN of the resource with the given type and name under parent, or "" if parent is invalid.
func NewChildURN(parent resource.URN, typeToken, name string) resource.URN {
	if !parent.IsValid() {
		return ""
	}
	return resource.NewURN(parent.Stack(), parent.Project(), parent.QualifiedType(), tokens.Type(typeToken), name)
}
