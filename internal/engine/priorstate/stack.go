package priorstate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
)

// ReadStackResources returns the type and outputs of every resource in the stack's state, including those that have
// been removed from the program. The engine reads the whole state from the backend for it, so a run without changes
// must not call it. It blocks.
func ReadStackResources(ctx *pulumi.Context) ([]Resource, error) {
	stackName := qualifyStackName(ctx, ctx.Stack())
	properties, err := engine.ReadStackResources(ctx, stackName)
	var resourcesByURN map[string]Resource
	if err == nil {
		resourcesByURN, err = engine.DecodeProperties[map[string]Resource](properties)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the state of stack %s: %w", stackName, err)
	}
	var resources []Resource
	for _, urn := range slices.Sorted(maps.Keys(resourcesByURN)) {
		stored := resourcesByURN[urn]
		stored.URN = urn
		resources = append(resources, stored)
	}
	return resources, nil
}

// ReadCachedStackResources is ReadStackResources for a delete hook, which has no other access to a resource that has
// been removed from the program. It reads the state once per run.
func ReadCachedStackResources(step engine.Step) ([]Resource, error) {
	// engine.Shared is keyed by type.
	type cachedResources []Resource
	return engine.GetSingleton(step.Context(), func() (cachedResources, error) {
		return ReadStackResources(step.Context())
	})
}

// FormatStateMoveCommands returns the commands that remove resources and their children from the stack's state without
// deleting them, for the end of a message. Unlike `pulumi state delete`, a move does not also remove the pools and VMs
// that depend on them.
func FormatStateMoveCommands(ctx *pulumi.Context, resources ...Resource) string {
	var urns []string
	for _, stored := range resources {
		urns = append(urns, resource.URN(stored.URN).Quote())
	}
	temporaryStack, currentStack := qualifyStackName(ctx, ctx.Stack()+"-handover"), qualifyStackName(ctx, ctx.Stack())
	return fmt.Sprintf("run these commands, which delete no cloud resources:\n"+
		"      pulumi stack init --no-select %[1]s\n"+
		"      pulumi state move --source %[2]s --dest %[1]s %[3]s\n"+
		"      pulumi stack rm --force %[1]s\n"+
		"      pulumi stack select %[2]s", temporaryStack, currentStack, strings.Join(urns, " "))
}

// qualifyStackName returns <organization>/<project>/<stack>, which does not depend on the user's default organization.
func qualifyStackName(ctx *pulumi.Context, stack string) string {
	return ctx.Organization() + "/" + ctx.Project() + "/" + stack
}
