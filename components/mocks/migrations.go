package mocks

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/poolshift/poolshift/internal/engine/priorstate"
)

// runStateMigrations calls the state migrations of component with its part of stored, as the engine does. That is how a
// component reads the state of the previous update.
func runStateMigrations(component Resource, stored []Resource) error {
	migrations := component.Options.GetStateMigrations()
	if len(migrations) == 0 {
		return nil
	}
	state := collectSubtree(component.URN, stored)
	if len(state) == 0 {
		return nil
	}
	for _, callback := range migrations {
		if err := invokeMigration(callback, component.URN, state); err != nil {
			return err
		}
	}
	return nil
}

// collectSubtree returns the resource with rootURN followed by its descendants, in the form in which they are stored.
func collectSubtree(rootURN string, resources []Resource) []priorstate.Resource {
	// A child's qualified type is longer than its parent's, so this sorts parents first.
	sorted := slices.SortedFunc(slices.Values(resources), func(a, b Resource) int {
		return len(resource.URN(a.URN).QualifiedType()) - len(resource.URN(b.URN).QualifiedType())
	})
	inSubtree := map[string]bool{rootURN: true}
	var subtree []priorstate.Resource
	for _, r := range sorted {
		if !inSubtree[r.URN] && !inSubtree[r.Options.GetParent()] {
			continue
		}
		inSubtree[r.URN] = true
		subtree = append(subtree, priorstate.Resource{
			URN: r.URN, Type: r.Type, Parent: r.Options.GetParent(), RetainOnDelete: r.Options.GetRetainOnDelete(),
			Inputs: r.inputs.MapRepl(nil, wrapSecret), Outputs: r.outputs.MapRepl(nil, wrapSecret),
		})
	}
	return subtree
}

// wrapSecret puts a secret in the envelope that the engine uses when it passes state to a migration.
func wrapSecret(value resource.PropertyValue) (any, bool) {
	if !value.IsSecret() {
		return nil, false
	}
	return map[string]any{sig.Key: sig.Secret, "value": toPlainValue(value)}, true
}

func invokeMigration(callback *pulumirpc.Callback, urn string, state []priorstate.Resource) error {
	encodedState, err := json.Marshal(state)
	if err != nil {
		return err
	}
	request, err := proto.Marshal(&pulumirpc.StateMigrationRequest{Urn: urn, OldState: encodedState})
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(callback.GetTarget(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	call := &pulumirpc.CallbackInvokeRequest{Token: callback.GetToken(), Request: request}
	_, err = pulumirpc.NewCallbacksClient(conn).Invoke(context.Background(), call)
	return err
}
