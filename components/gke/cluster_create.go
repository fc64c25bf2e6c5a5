package gke

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/specs"
)

// ownershipMarkerKind is the kind of the Stash whose ID is in the cluster's description. It is a stored format.
const ownershipMarkerKind = "signature"

// registerOwnershipMarker registers the Stash whose ID identifies the cluster as this stack's, and returns the
// cluster's description; see gkepolicy.OwnershipMarkerPrefix. The cluster has no stored dependency on the Stash, so
// that either can be targeted or moved without the other.
func (r *clusterRegistration) registerOwnershipMarker(gatedProject pulumi.StringInput) (pulumi.StringPtrInput, error) {
	input, err := priorstate.EncodeStashInput(ownershipMarkerKind, struct{}{})
	if err != nil {
		return nil, err
	}
	gatedInput := outputs.ComputeAfterRegistration(r.ctx, r.cluster, func() (pulumi.Input, error) {
		_, err := outputs.Await[string](r.ctx, gatedProject)
		return input, err
	})
	stash, err := pulumi.NewStash(r.ctx, r.name+"-signature", &pulumi.StashArgs{Input: gatedInput},
		pulumi.Parent(r.cluster))
	if err != nil {
		return nil, err
	}
	description := outputs.ComputeAfterRegistration(r.ctx, r.cluster, func() (pulumi.Input, error) {
		id, err := outputs.Await[string](r.ctx, stash.ID())
		if id.Value == "" {
			return pulumi.String(""), err
		}
		return pulumi.String(gkepolicy.OwnershipMarkerPrefix + id.Value), err
	})
	return outputs.ConvertOutput[string, pulumi.StringOutput](description), nil
}

// handleCreate runs before the provider creates the cluster, in previews too. It detects in seconds the conflicts that
// would fail the create after minutes, and deletes the orphan of an earlier create.
func (r *clusterRegistration) handleCreate(ctx context.Context, step engine.Step) error {
	r.cluster.isNew.Store(true)
	if r.spec.ReleaseChannel == ChannelNone {
		step.Warnf("releaseChannel: Google rejects NONE for customers who have not used it before, and removes it on " +
			"2027-06-14")
	}
	inputs, err := step.DecodeInputs[clusterInputs]()
	if err != nil {
		return err
	}
	// In the preview of a replacement, the old cluster still holds its name, its range and its quota.
	isReplacementPreview := step.Preview && r.stored.hasResource()
	if isReplacementPreview || inputs.Location == plugin.UnknownStringValue {
		return nil
	}
	api, err := gcpprovider.NewHookGKEClient(ctx, step, gcp.NewClusterPath(inputs.Project, inputs.Location, inputs.Name))
	if err != nil {
		return err
	}
	// In a first preview the GKE API may be disabled, and then there is no cluster. The provider reports any other
	// error itself.
	existing, _ := api.ListClusters(ctx)
	orphan, err := gkepolicy.CheckClusterCreate(r.describeCreate(inputs), existing)
	if err != nil {
		return err
	}
	if orphan != nil {
		if err := deleteOrphanedCluster(ctx, step, api, orphan.Name); err != nil {
			return err
		}
	}
	cluster := &gkeapi.Cluster{
		Location:             inputs.Location,
		PrivateClusterConfig: &gkeapi.PrivateClusterConfig{EnablePrivateNodes: *r.spec.PrivateNodes},
	}
	return capacity.CheckInitialQuotas(ctx, rollout.GoogleCloud{GKEClient: api}, step, cluster,
		r.describePools(inputs.Location))
}

func (r *clusterRegistration) describeCreate(inputs clusterInputs) gkepolicy.ClusterCreate {
	create := gkepolicy.ClusterCreate{
		Name: inputs.Name, Location: inputs.Location, Network: inputs.Network, Description: inputs.Description,
		ControlPlaneRange: inputs.PrivateClusterConfig.value.MasterIPv4CIDRBlock,
	}
	if access := r.stored.access; access != nil {
		create.PreviousCACertificate = &access.CACertificate
	}
	return create
}

// deleteOrphanedCluster deletes the cluster of api, whose name is name. In a preview it only logs a warning.
func deleteOrphanedCluster(ctx context.Context, step engine.Step, api *gcp.GKEClient, name string) error {
	if step.Preview {
		step.Warnf("the update first deletes the cluster %s, which a failed create left outside Pulumi's state", name)
		return nil
	}
	step.Warnf("deleting the cluster %s, which a failed create left outside Pulumi's state", name)
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return api.DeleteCluster(ctx)
}

// describePools returns the pools for the quota check. It omits those whose machine type or zones are outputs, because
// a hook must not await an output.
func (r *clusterRegistration) describePools(location string) map[string]capacity.InitialPool {
	pools := map[string]capacity.InitialPool{}
	for key, rawSpec := range r.args.Pools {
		spec, _ := rawSpec.normalize() // NewCluster has validated it.
		zones := gkepolicy.GuessZones(location)
		if spec.Zones != nil {
			zones = specs.ConstantStringList(spec.Zones)
		} else if r.spec.Zones != nil {
			zones = specs.ConstantStringList(r.spec.Zones)
		}
		pool := spec.describeMachines(specs.ConstantString, zones, location)
		if pool.Config.MachineType != "" && len(zones) > 0 {
			pools[key] = capacity.InitialPool{NodePool: pool, ExtraNodes: spec.Drain.ExtraNodes}
		}
	}
	return pools
}
