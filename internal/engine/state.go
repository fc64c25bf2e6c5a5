package engine

import (
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
)

// ReadPreviousOutputs returns the outputs that the previous run stored on component. It is valid only until the program
// registers new outputs for component. It returns nil under mocks. It blocks, like outputs.Await.
func ReadPreviousOutputs(ctx *pulumi.Context, component pulumi.Resource) (map[string]any, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return nil, err
	}
	urn, err := outputs.Await[resource.URN](ctx, component.URN())
	if err != nil {
		return nil, err
	}
	registered, err := conn.backend.getResource(urn.Value)
	return registered.outputs, err
}

// ReadStackResources returns the type and outputs of each resource in the state of stack, by URN. It returns nil under
// mocks.
func ReadStackResources(ctx *pulumi.Context, stack string) (map[string]any, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return nil, err
	}
	return conn.backend.readStackResources(stack)
}
