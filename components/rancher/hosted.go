package rancher

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/validate"
)

// mergeRanges returns the union of networks, which may be nil, and ranges.
func mergeRanges(networks, ranges pulumi.StringArrayInput) pulumi.StringArrayInput {
	if networks == nil {
		return ranges
	}
	return pulumi.All(networks, ranges).ApplyT(func(all []any) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[0].([]string), all[1].([]string)))))
	}).(pulumi.StringArrayOutput)
}

func (c *Cluster) buildImportConfig(credentialID pulumi.StringInput) rancher2.ClusterGkeConfigV2Args {
	selectLocation := func(zonal bool) pulumi.StringPtrOutput {
		return c.GKE.Ref.Location.ToStringOutput().ApplyT(func(location string) *string {
			if validate.IsZone(location) == zonal {
				return &location
			}
			return nil
		}).(pulumi.StringPtrOutput)
	}
	return rancher2.ClusterGkeConfigV2Args{
		Imported: pulumi.Bool(true), GoogleCredentialSecret: credentialID,
		ProjectId: c.GKE.Ref.Project, Name: c.GKE.Name, Zone: selectLocation(true), Region: selectLocation(false),
	}
}

// poolChangeCheck is the type of gke.ClusterArgs.BeforePoolChange.
type poolChangeCheck = func(ctx context.Context, clusterPath string) error

// prependPoolListCheck returns a check that runs checkPoolList and then callerCheck, which may be nil.
func (c *Cluster) prependPoolListCheck(callerCheck poolChangeCheck) poolChangeCheck {
	return func(ctx context.Context, path string) error {
		if err := c.checkPoolList(ctx, gcp.ClusterPath(path)); err != nil || callerCheck == nil {
			return err
		}
		return callerCheck(ctx, path)
	}
}

// checkPoolList rejects pool changes while Rancher stores its own pool list for the cluster at path. Rancher's operator
// would delete a pool that is not in the list, and re-create a deleted pool that is.
func (c *Cluster) checkPoolList(ctx context.Context, path gcp.ClusterPath) error {
	const unverified = "cannot create or delete pools without verifying that Rancher stores no pool list"
	client, err := c.newClient()
	if err != nil {
		return err
	}
	clusters, err := client.listClusters(ctx)
	if err != nil {
		return fmt.Errorf(unverified+": %w", err)
	}
	found := false
	for _, cluster := range clusters {
		config := cluster.GKEConfig
		if config == nil {
			continue
		}
		if gcp.NewClusterPath(config.ProjectID, cmp.Or(config.Zone, config.Region), config.ClusterName) != path {
			continue
		}
		found = true
		if config.NodePools != nil {
			return fmt.Errorf("cannot create or delete pools: Rancher stores its own pool list for cluster %[1]s, "+
				"and would delete the new pool or re-create the old one. Saving the cluster in Rancher's UI "+
				"creates that list. Clear it on Rancher's local cluster, then run `pulumi up` again:\n"+
				"  kubectl patch clusters.management.cattle.io %[1]s --type merge "+
				`-p '{"spec":{"gkeConfig":{"nodePools":null}}}'`, cluster.ID)
		}
	}
	if !found && c.isRegistered(path) {
		return fmt.Errorf(unverified+": cluster %s is not visible to the API token. Use a token with access to it; "+
			"if the cluster has been removed from Rancher, run `pulumi up --refresh`", c.stored.ID)
	}
	return nil
}

// isRegistered reports whether the prior state has a completed registration of the cluster at path. If this update
// creates the cluster, the registration of its predecessor has already been deleted.
func (c *Cluster) isRegistered(path gcp.ClusterPath) bool {
	cluster, config := c.gkeForHooks.Load(), c.storedInputs.GKEConfig
	isNew := cluster != nil && cluster.IsNew()
	storedPath := gcp.NewClusterPath(config.ProjectID, cmp.Or(config.Zone, config.Region), config.Name)
	return len(c.stored.InitErrors) == 0 && !isNew && storedPath == path
}

// checkExistingCluster verifies that a cluster that is managed elsewhere supports hosted mode.
func (c *Cluster) checkExistingCluster(ctx context.Context) error {
	path, err := outputs.Await[string](c.ctx, c.GKE.Path)
	if err != nil || !path.Known {
		return err
	}
	api, err := gcpprovider.NewProgramGKEClient(c.ctx, &c.GKE.ResourceState, gcp.ClusterPath(path.Value))
	if err != nil {
		return err
	}
	cluster, err := api.GetCluster(ctx)
	if err != nil {
		return err
	}
	private, networks := cluster.PrivateClusterConfig, cluster.MasterAuthorizedNetworksConfig
	privateEndpoint := private != nil && private.EnablePrivateEndpoint
	allowsSomeNetwork := networks == nil || !networks.Enabled || len(networks.CidrBlocks) > 0 ||
		networks.GcpPublicCidrsAccessEnabled
	return checkHostedModeSupport(cluster.Location, cluster.Locations, privateEndpoint, allowsSomeNetwork)
}
