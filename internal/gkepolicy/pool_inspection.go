package gkepolicy

import (
	"context"
	"fmt"
	"strings"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rollout"
)

// PoolReader reads the live state of one cluster and its pools.
type PoolReader interface {
	// GetCluster returns nil if the cluster does not exist.
	GetCluster(ctx context.Context) (*container.Cluster, error)
	// GetPool returns nil if the pool does not exist.
	GetPool(ctx context.Context, name string) (*container.NodePool, error)
	// ExceedsLimit reports whether the pool has more nodes than limit allows.
	ExceedsLimit(ctx context.Context, name string, limit capacity.Limit) (bool, error)
	// CanRemoveNodes reports whether the caller has permission to remove specific nodes from a pool.
	CanRemoveNodes(ctx context.Context) bool
}

// PoolInspection is the input of InspectPool.
type PoolInspection struct {
	// Name is the generation in Pulumi's state.
	Name string
	// Current is from the stored outputs, LastApplied from the stored inputs, and Desired from the spec.
	Current, LastApplied, Desired rollout.MutableSettings
	// HasReadyMarker is true if the stored ready marker is for this generation.
	HasReadyMarker bool
	HasFixedSize   bool
	DrainEnabled   bool
	// IsRotationDue is true if the schedule requires a rotation at Now.
	IsRotationDue bool
	Now           time.Time
}

// InspectPool finds the reasons for a rotation that the hash of the options cannot detect, because they depend on the
// pool's current state. It calls newReader only if it needs live state. If that fails, it returns the error together
// with the reasons that need no lookup.
func InspectPool(
	ctx context.Context, pool PoolInspection, newReader func() (PoolReader, error),
) (generation.InspectionResult, error) {
	finding := generation.InspectionResult{Reasons: rollout.ListDisruptiveChanges(pool.Current, pool.Desired)}
	isResized := rollout.MayShrink(pool.Current, pool.Desired) || rollout.MayShrink(pool.LastApplied, pool.Desired)
	needsSizeCheck := pool.DrainEnabled && isResized
	if pool.HasReadyMarker && !needsSizeCheck && !pool.IsRotationDue {
		return finding, nil
	}
	reader, err := newReader()
	if err != nil {
		return finding, err
	}
	if pool.IsRotationDue {
		cluster, err := reader.GetCluster(ctx)
		if err != nil {
			return finding, err
		}
		if cluster != nil {
			if exclusion := FindActiveExclusion(cluster, pool.Now); exclusion != nil && !exclusion.AllowsPatches {
				finding.BlockedBy, finding.BlockedUntil = exclusion.String(), exclusion.End
			}
		}
	}
	if needsSizeCheck {
		if finding.WillShrink, err = reader.ExceedsLimit(ctx, pool.Name, *pool.Desired.Limit); err != nil {
			return finding, err
		}
		if finding.WillShrink && pool.HasFixedSize && !reader.CanRemoveNodes(ctx) {
			finding.Reasons = append(finding.Reasons,
				"nodeCount is lowered, and removing specific nodes requires "+gcp.InstanceGroupUpdatePermission)
		}
	}
	// Provider plugins from 8.11 on store a pool whose create failed like any other; only the ready marker is missing.
	if !pool.HasReadyMarker {
		live, err := reader.GetPool(ctx, pool.Name)
		if err != nil {
			return finding, err
		}
		finding.Failed = live == nil || capacity.IsFailed(live) || live.Status == "STOPPING"
	}
	return finding, nil
}

// PoolDrift compares a stored pool with its spec, in the options whose differences do not cause a rotation.
type PoolDrift struct {
	// Name is the generation in Pulumi's state.
	Name string
	// CurrentMachineType is from the stored outputs, and OriginalMachineType is the option with which the pool was
	// created. DesiredMachineType is empty if the option is an output.
	CurrentMachineType, OriginalMachineType, DesiredMachineType string
	// RemovedZones is the previous value of the zones option, as it may be shown to the user, if the option is now
	// unset.
	RemovedZones string
}

// ListWarnings describes the differences that only the next rotation will apply.
func (d PoolDrift) ListWarnings() []string {
	var warnings []string
	isOptionUnchanged := d.DesiredMachineType != "" && d.DesiredMachineType == d.OriginalMachineType
	hasDrifted := d.CurrentMachineType != "" && !strings.EqualFold(d.CurrentMachineType, d.DesiredMachineType)
	if isOptionUnchanged && hasDrifted {
		warnings = append(warnings, fmt.Sprintf("%s runs on %s, not on %s as configured; set a new rotation.token to "+
			"replace it", d.Name, d.CurrentMachineType, d.DesiredMachineType))
	}
	if d.RemovedZones != "" {
		warnings = append(warnings, fmt.Sprintf("zones is no longer set. %s remains in %s, but its next rotation uses "+
			"all the cluster's zones, each with the pool's nodeCount or minimum; to keep the pool's size, set zones "+
			"again", d.Name, d.RemovedZones))
	}
	return warnings
}
