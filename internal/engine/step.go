package engine

import (
	"cmp"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// Step is the operation that the engine is about to perform on a resource. For a delete, it describes the resource as
// stored.
type Step struct {
	URN    resource.URN
	ID     string
	Inputs map[string]any
	// HasUnknowns is true in a preview if Inputs contains a placeholder for a value that only the update produces.
	HasUnknowns bool
	// OldOutputs are the stored outputs, after any refresh.
	OldOutputs map[string]any
	Options    *pulumirpc.ResourceOptions
	Preview    bool

	backend *grpcBackend
}

func newStep(backend *grpcBackend, request *pulumirpc.ResourceHookRequest) Step {
	inputs := unmarshalProperties(cmp.Or(request.GetNewInputs(), request.GetOldInputs()))
	return Step{
		URN:         resource.URN(request.GetUrn()),
		ID:          request.GetId(),
		Inputs:      inputs,
		HasUnknowns: hasUnknowns(inputs),
		OldOutputs:  unmarshalProperties(request.GetOldOutputs()),
		Options:     cmp.Or(request.GetNewOptions(), request.GetOldOptions()),
		Preview:     backend.ctx.DryRun(),
		backend:     backend,
	}
}

// DecodeInputs decodes the resource's inputs into a struct with JSON tags.
func (s Step) DecodeInputs[T any]() (T, error) { return DecodeProperties[T](s.Inputs) }

// DecodeOldOutputs decodes the resource's stored outputs into a struct with JSON tags.
func (s Step) DecodeOldOutputs[T any]() (T, error) { return DecodeProperties[T](s.OldOutputs) }

// Context returns the context of the program that registered the hook.
func (s Step) Context() *pulumi.Context { return s.backend.ctx }

// Provider returns the provider that performs the step.
func (s Step) Provider() Provider {
	return parseProviderReference(s.backend.ctx, s.backend, s.Options.GetProvider())
}

// Infof adds an informational message to the resource's diagnostics.
func (s Step) Infof(format string, args ...any) {
	s.logMessage(pulumirpc.LogSeverity_INFO, false, fmt.Sprintf(format, args...))
}

// Warnf adds a warning to the resource's diagnostics.
func (s Step) Warnf(format string, args ...any) {
	s.logMessage(pulumirpc.LogSeverity_WARNING, false, fmt.Sprintf(format, args...))
}

// Statusf replaces the resource's status line.
func (s Step) Statusf(format string, args ...any) {
	s.logMessage(pulumirpc.LogSeverity_INFO, true, fmt.Sprintf(format, args...))
}

func (s Step) logMessage(severity pulumirpc.LogSeverity, ephemeral bool, message string) {
	// A logging error must not fail the step.
	_, _ = s.backend.engine.Log(s.backend.rpcContext, &pulumirpc.LogRequest{
		Severity: severity, Message: message, Urn: string(s.URN), Ephemeral: ephemeral,
	})
}
