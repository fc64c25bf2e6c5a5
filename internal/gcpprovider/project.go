package gcpprovider

import (
	"errors"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/organizations"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// ResolveProject returns project or, if it is nil, the project of the provider that the children of component inherit.
func ResolveProject(ctx *pulumi.Context, component pulumi.Resource, project pulumi.StringInput) pulumi.StringInput {
	if project != nil {
		return project
	}
	return organizations.GetClientConfigOutput(ctx, pulumi.Parent(component)).ApplyT(
		func(config organizations.GetClientConfigResult) (string, error) {
			if config.Project == "" {
				return "", errors.New("no Google Cloud project is set: run `pulumi config set gcp:project <id>`")
			}
			return config.Project, nil
		}).(pulumi.StringOutput)
}
