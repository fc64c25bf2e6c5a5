package gke

import (
	"cmp"
	"fmt"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	gkeapi "google.golang.org/api/container/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rotationstate"
)

// createPlan holds the inputs of a pool's new generation that depend on the current state of the cluster.
type createPlan struct {
	// replaces is the replaces option, until that pool has been drained.
	replaces string
	// desired describes the generation. It is nil unless this update creates it and all of its inputs are known.
	desired      *capacity.PlannedPool
	nodesPerZone int
	// versionOverride replaces the version option if it is not empty.
	versionOverride string
	privateNodes    bool
}

// setPlannedInputs sets the provider's inputs that come from the createPlan.
func (p *NodePool) setPlannedInputs(inputs *container.NodePoolArgs) {
	network, _ := inputs.NetworkConfig.(*container.NodePoolNetworkConfigArgs)
	if byValue, ok := inputs.NetworkConfig.(container.NodePoolNetworkConfigArgs); ok {
		network = &byValue
	}
	// If networkConfig is set without enablePrivateNodes, the provider creates public nodes.
	inheritsPrivateNodes := network != nil && network.EnablePrivateNodes == nil

	planned := outputs.ComputeAfterRegistration(p.ctx, p, func() (pulumi.Input, error) {
		plan, err := p.planCreate(inheritsPrivateNodes)
		if err != nil {
			return nil, fmt.Errorf("node pool %q: no pool has been created: %w", p.key, err)
		}
		p.createPlan.Store(plan)
		return pulumi.Bool(true), nil
	})
	inputs.Name = pulumi.All(p.rotation.Name, planned).ApplyT(func(values []any) string {
		return values[0].(string)
	}).(pulumi.StringOutput)
	// The provider does not resize a pool that has no nodeCount.
	if inputs.NodeCount == nil {
		inputs.InitialNodeCount = planned.ApplyT(func(any) int {
			return p.createPlan.Load().nodesPerZone
		}).(pulumi.IntOutput)
	}
	inputs.Version = pulumi.All(p.spec.Version, planned).ApplyT(func(values []any) *string {
		configured, _ := values[0].(string)
		if version := cmp.Or(p.createPlan.Load().versionOverride, configured); version != "" {
			return &version
		}
		return nil
	}).(pulumi.StringPtrOutput)
	if inheritsPrivateNodes {
		networkCopy := *network // The block may be the caller's.
		networkCopy.EnablePrivateNodes = planned.ApplyT(func(any) bool {
			return p.createPlan.Load().privateNodes
		}).(pulumi.BoolOutput)
		inputs.NetworkConfig = &networkCopy
	}
}

// planCreate writes nothing, and calls Google only if this update creates the pool. inheritsPrivateNodes is true if
// the pool needs the cluster's setting for private nodes as an input.
func (p *NodePool) planCreate(inheritsPrivateNodes bool) (*createPlan, error) {
	status, err := p.rotation.AwaitStatus()
	if err != nil {
		return nil, err
	}
	stored, err := p.getStoredPool(status.Existing)
	if err != nil {
		return nil, err
	}
	await := &outputs.Awaiter{Context: p.ctx}
	desired := p.describePool(await, p.getDisplayName(status))
	plan := &createPlan{
		replaces:     await.Get[string](p.spec.Replaces),
		nodesPerZone: int(desired.InitialNodeCount),
		privateNodes: ptr.Deref(stored.inputs.NetworkConfig.EnablePrivateNodes, true),
	}
	if marker := stored.readyMarker; marker != nil && marker.Replaced == plan.replaces {
		plan.replaces = ""
	}
	for _, dependency := range p.dependencies {
		if _, err := outputs.Await[string](p.ctx, dependency.Name); err != nil && status.HasNewName {
			return nil, fmt.Errorf("it comes after %s, which has failed", dependency.key)
		}
	}
	if await.Err != nil || !status.HasNewName || await.Unknown || status.Scope == "" {
		return plan, await.Err
	}

	intent := p.buildIntent(p.clusterPath())
	intent.Replaces = plan.replaces
	needsPrivateNodesSetting := inheritsPrivateNodes && !p.ctx.DryRun()
	if len(intent.ListPredecessors()) == 0 && !needsPrivateNodesSetting {
		plan.desired = &capacity.PlannedPool{NodePool: desired}
		return plan, nil
	}
	return plan, p.completePlanFromCluster(plan, status, intent, desired)
}

// completePlanFromCluster reads the cluster from GKE, and updates the version and size in plan and in desired.
func (p *NodePool) completePlanFromCluster(
	plan *createPlan, status rotationstate.Status, intent rollout.Pool, desired *gkeapi.NodePool,
) error {
	ctx := p.ctx.Context()
	cloud, err := p.newCloudClient(p.clusterPath())
	if err != nil {
		return gcpprovider.IgnoreOffline(err)
	}
	cluster, err := cloud.GetCluster(ctx)
	if gcp.IsNotFound(err) && p.ctx.DryRun() {
		return nil // The update may create the cluster. If it does not, handleCreate reports the error.
	} else if err != nil {
		return err
	}
	plan.privateNodes = capacity.HasPrivateNodes(cluster)

	request := gkepolicy.VersionRequest{
		Cluster: cluster, ConfiguredVersion: desired.Version, AutoUpgrade: *p.spec.AutoUpgrade,
		DiskSizeGb: desired.Config.DiskSizeGb, IsScheduled: status.Scheduled,
	}
	if request.Now, err = rotationstate.GetCurrentTime(p.ctx); err != nil {
		return err
	}
	if built := status.Existing; built != nil {
		request.Predecessor, request.PredecessorConfiguredVersion = built.Name, built.Summary["version"]
	}
	choice, err := gkepolicy.ChooseNodeVersion(request, func() ([]string, error) { return cloud.ListNodeVersions(ctx) })
	logWarnings(p.ctx, p, choice.Warnings)
	if err != nil {
		return err
	}
	plan.versionOverride, desired.Version = choice.Override, cmp.Or(choice.Override, desired.Version)

	plan.desired, err = rollout.PlanPool(ctx, cloud, cluster, intent, desired)
	plan.nodesPerZone = int(desired.InitialNodeCount)
	return err
}
