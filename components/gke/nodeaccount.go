package gke

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

// NodeAccountType is the component's type token.
const NodeAccountType = "poolshift:gke:NodeAccount"

const (
	defaultNodeRole    = "roles/container.defaultNodeServiceAccount"
	registryReaderRole = "roles/artifactregistry.reader"
	imageStreamingRole = "roles/serviceusage.serviceUsageConsumer"
)

// NodeAccountArgs are the inputs of a NodeAccount.
type NodeAccountArgs struct {
	// Project defaults to the provider's project.
	Project pulumi.StringInput
	// RegistryAccess lets nodes pull from the project's Artifact Registry.
	RegistryAccess bool
	// RegistryProjects are the IDs of other projects from whose Artifact Registry they may pull.
	RegistryProjects []string
	// ImageStreaming lets them stream images.
	ImageStreaming bool
}

// NodeAccount is a service account with only the roles that GKE's nodes need.
type NodeAccount struct {
	pulumi.ResourceState

	// Email resolves once the account has its roles.
	Email pulumi.StringOutput
}

// NewNodeAccount registers a NodeAccount.
func NewNodeAccount(
	ctx *pulumi.Context, name string, args *NodeAccountArgs, opts ...pulumi.ResourceOption,
) (*NodeAccount, error) {
	args = specs.CopyArgs(args)
	a := &NodeAccount{}
	if err := ctx.RegisterComponentResource(NodeAccountType, name, a, opts...); err != nil {
		return nil, err
	}
	roles := []string{defaultNodeRole}
	if args.RegistryAccess {
		roles = append(roles, registryReaderRole)
	}
	if args.ImageStreaming {
		roles = append(roles, imageStreamingRole)
	}
	account, err := gcpprovider.NewAccount(ctx, a, name, "nodes", specs.ToOptionalInput(args.Project), roles...)
	if err != nil {
		return nil, err
	}
	// Streaming images from another project also requires imageStreamingRole in that project.
	for _, project := range slices.Compact(slices.Sorted(slices.Values(args.RegistryProjects))) {
		registryRoles := []string{registryReaderRole}
		if args.ImageStreaming {
			registryRoles = append(registryRoles, imageStreamingRole)
		}
		if err := account.GrantRoles(ctx, a, name, "-in-"+project, pulumi.String(project), registryRoles...); err != nil {
			return nil, err
		}
	}
	a.Email = outputs.WithDependencies(account.Email, account.Grants...)
	return a, ctx.RegisterResourceOutputs(a, pulumi.Map{"email": a.Email})
}
