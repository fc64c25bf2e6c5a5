// Package rollout decides what a Pulumi step or a plugin command means for a cluster's node pools. It knows nothing of
// Pulumi.
//
// An Intent says what a run wants of one cluster. The functions in decide.go turn that, and what GKE reports, into
// Decisions: skip, reject, drain or delete. A Step applies them, through package reconciler.
package rollout

import (
	"context"
	"slices"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/reconciler"
)

// Pool is one of the program's pools.
type Pool = reconciler.Pool

// Intent is what a run wants of one cluster, as far as the program has run.
type Intent struct {
	// Preview forbids writes.
	Preview bool
	// Destroy says that the run deletes what the program declares.
	Destroy bool
	// Declared says that the program still has this cluster, or a pool in it.
	Declared bool
	// DeletesCluster says that the run is about to delete the cluster, so that its pods cannot move anywhere.
	DeletesCluster bool
	// CanEnableDNS says that Poolshift owns the cluster and may enable its DNS endpoint.
	CanEnableDNS bool
	// Version is the control plane version that the program sets, if any.
	Version string
	// Pools are the program's pools that have a generation in this cluster.
	Pools reconciler.Pools
	// Approve may forbid creating or deleting a pool. It may be nil.
	Approve func(context.Context) error
}

func (in Intent) checkApproval(ctx context.Context) error {
	if in.Approve == nil || in.Destroy {
		return nil
	}
	return in.Approve(ctx)
}

// newDrainRequest describes the drain of pool, given what else the run does to the cluster.
func (in Intent) newDrainRequest(pool, successor string, settings *plan.Settings) reconciler.DrainRequest {
	request := reconciler.DrainRequest{
		Pool: pool, Successor: successor, Settings: settings, OtherDrains: map[string]string{}, BestEffort: in.Destroy,
	}
	for _, other := range in.Pools {
		switch {
		case other.Name == "", in.Destroy && other.HasReadyMarker:
		case in.Destroy:
			for _, name := range append(other.ListPredecessors(), other.Name) {
				request.OtherDrains[name] = ""
			}
		default:
			for _, name := range slices.Concat(other.Retired, other.Orphaned, []string{other.Replaces}) {
				if name != "" && name != other.Name {
					request.OtherDrains[name] = other.Name
				}
			}
			if other.IsNew {
				request.NewPools = append(request.NewPools, other.Name)
			}
		}
	}
	delete(request.OtherDrains, pool)
	switch owner := in.Pools.FindOwner(pool); {
	case in.Destroy:
		request.Reason = "the stack is being destroyed"
	case owner == nil && successor == "":
		request.Reason = "it was removed from the program"
	case owner == nil:
		request.Reason = "it is replaced by a pool of this program"
	default:
		request.Reason = owner.Reason
	}
	return request
}
