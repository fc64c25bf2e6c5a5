package gke

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/secrets"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
)

// inspectStoredPool translates the stored generation and the spec for gkepolicy.InspectPool.
func (p *NodePool) inspectStoredPool(built rotationstate.ExistingResource) (generation.InspectionResult, error) {
	await := &outputs.Awaiter{Context: p.ctx}
	desired := rollout.MutableSettings{
		Zones:  await.Get[[]string](p.spec.Zones),
		Taints: toKubernetesTaints(await.Get[[]Taint](p.spec.getTaints())),
		Limit:  capacity.NewLimit(p.spec.NodeCount, p.spec.describeAutoscaling()),
	}
	stored, err := p.getStoredPool(&built)
	if err := errors.Join(err, await.Err); err != nil {
		return generation.InspectionResult{}, err
	}
	logWarnings(p.ctx, p, p.describeDrift(built, stored).ListWarnings())

	marker := stored.readyMarker
	inspection := gkepolicy.PoolInspection{
		Name: built.Name, Current: stored.outputs.toShape(), LastApplied: stored.inputs.toShape(), Desired: desired,
		HasReadyMarker: marker != nil && marker.Pool == built.Name,
		HasFixedSize:   p.spec.NodeCount != nil, DrainEnabled: *p.spec.Drain.Enabled,
		IsRotationDue: built.IsDue, Now: built.Now,
	}
	// The size of such a pool is stored in its ready marker, not in the provider's properties.
	if p.spec.isSizedOutsideProvider() && marker != nil && stored.inputs.Autoscaling == nil {
		limit := capacity.NewLimit(marker.NodeCount, nil)
		inspection.Current.Limit, inspection.LastApplied.Limit = limit, limit
	}
	finding, err := gkepolicy.InspectPool(p.ctx.Context(), inspection, func() (gkepolicy.PoolReader, error) {
		cloud, err := p.newCloudClient(gcp.ClusterPath(built.Scope))
		return poolReader{cloud}, err
	})
	return finding, gcpprovider.IgnoreOffline(err)
}

func (p *NodePool) describeDrift(built rotationstate.ExistingResource, stored storedPool) gkepolicy.PoolDrift {
	drift := gkepolicy.PoolDrift{
		Name:                built.Name,
		CurrentMachineType:  stored.outputs.NodeConfig.MachineType,
		OriginalMachineType: built.Summary["machineType"],
		DesiredMachineType:  specs.ConstantString(p.spec.MachineType),
	}
	if zones := stored.inputs.NodeLocations; p.spec.Zones == nil && len(zones) > 0 {
		drift.RemovedZones = fmt.Sprint(secrets.RedactIfSecret(p.ctx, p, strings.Join(zones, ", ")))
	}
	return drift
}

// newCloudClient returns a client for the cluster at path that uses the pool's provider. It works only while the
// program runs, so hooks cannot use it.
func (p *NodePool) newCloudClient(path gcp.ClusterPath) (rollout.GoogleCloud, error) {
	api, err := gcpprovider.NewProgramGKEClient(p.ctx, &p.ResourceState, path)
	return rollout.GoogleCloud{GKEClient: api}, err
}

// poolReader implements gkepolicy.PoolReader with Google's APIs.
type poolReader struct{ cloud rollout.GoogleCloud }

func (r poolReader) GetCluster(ctx context.Context) (*gkeapi.Cluster, error) {
	cluster, err := r.cloud.GetCluster(ctx)
	if gcp.IsNotFound(err) {
		return nil, nil
	}
	return cluster, err
}

func (r poolReader) GetPool(ctx context.Context, name string) (*gkeapi.NodePool, error) {
	return r.cloud.GetNodePool(ctx, name)
}

func (r poolReader) ExceedsLimit(ctx context.Context, name string, limit capacity.Limit) (bool, error) {
	return rollout.ExceedsLimit(ctx, r.cloud, name, limit)
}

func (r poolReader) CanRemoveNodes(ctx context.Context) bool {
	return r.cloud.CanUpdateInstanceGroups(ctx)
}
