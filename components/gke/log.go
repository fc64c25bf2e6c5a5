package gke

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// logWarnings adds warnings to the diagnostics of component.
func logWarnings(ctx *pulumi.Context, component pulumi.Resource, warnings []string) {
	for _, warning := range warnings {
		_ = ctx.Log.Warn(warning, &pulumi.LogArgs{Resource: component}) // A logging failure must not fail the update.
	}
}
