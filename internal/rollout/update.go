package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/reconciler"
	"github.com/poolshift/poolshift/internal/scheduling"
	"github.com/poolshift/poolshift/internal/textformat"
)

// MutableSettings holds the settings that GKE changes on a running pool, as far as a change can disrupt its pods.
type MutableSettings struct {
	// Zones is empty if they are not changed.
	Zones  []string
	Labels map[string]string
	Taints []corev1.Taint
	// Limit is nil for a pool with no size of its own.
	Limit *capacity.Limit
}

// ListDisruptiveChanges lists the changes for which GKE would stop pods if it made them in place. Each needs a
// rotation.
func ListDisruptiveChanges(current, desired MutableSettings) (changes []string) {
	for _, zone := range current.Zones {
		if len(desired.Zones) > 0 && !slices.Contains(desired.Zones, zone) {
			changes = append(changes, "zones: "+zone+" is removed")
		}
	}
	for _, taint := range desired.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute && !slices.Contains(current.Taints, taint) {
			changes = append(changes, "taints: one with NoExecute is added")
		}
	}
	return changes
}

// newNodeChange returns the change to a pool's nodes, and whether it could make a pod unschedulable. A new label can,
// for a pod whose affinity excludes it.
func newNodeChange(current, desired MutableSettings) (change scheduling.NodeChange, affectsScheduling bool) {
	subtractTaints := func(taints, others []corev1.Taint) []corev1.Taint {
		return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
			return slices.Contains(others, taint)
		})
	}
	change = scheduling.NodeChange{
		RemovedLabels: slices.Collect(maps.Keys(current.Labels)), SetLabels: desired.Labels,
		RemovedTaints: subtractTaints(current.Taints, desired.Taints),
		AddedTaints:   subtractTaints(desired.Taints, current.Taints),
	}
	isHardTaint := func(taint corev1.Taint) bool { return scheduling.IsHardTaint(&taint) }
	return change, !maps.Equal(current.Labels, desired.Labels) || slices.ContainsFunc(change.AddedTaints, isHardTaint)
}

// MayShrink reports whether an edit changes a pool's size or its maximum. The stored size may differ from the real one,
// which an autoscaler or a person may have changed.
func MayShrink(current, desired MutableSettings) bool {
	return desired.Limit != nil && (current.Limit == nil || *current.Limit != *desired.Limit)
}

// BeforeUpdate rejects an in-place change that would stop pods, now or at their next restart, and drains the nodes that
// the change would delete.
func (s Step) BeforeUpdate(ctx context.Context, p Pool, current, desired MutableSettings) error {
	if err := s.checkUpdate(ctx, p, current, desired); err != nil || !MayShrink(current, desired) {
		return err
	}
	return s.shrinkPool(ctx, p)
}

func (s Step) checkUpdate(ctx context.Context, p Pool, current, desired MutableSettings) error {
	// The program turns these into a rotation, but with --run-program it sees the state from before the refresh.
	if changes := ListDisruptiveChanges(current, desired); len(changes) > 0 {
		return fmt.Errorf("%s has been changed outside Pulumi, and reverting that in place would stop pods (%s), so it "+
			"is not updated. Run `pulumi refresh`, and the next `pulumi up` rotates it instead", p.Name,
			strings.Join(changes, "; "))
	}
	change, affectsScheduling := newNodeChange(current, desired)
	if !affectsScheduling || p.Drain.Disabled {
		return nil
	}
	unschedulable, err := s.simulateNodeChange(ctx, p.Name, change)
	switch {
	case err != nil || len(unschedulable) == 0:
		return warnIfDNSPending(s.Log, err)
	case p.Drain.Force:
		s.Log.Warnf("with the new labels and taints of %s, these will be unschedulable at their next restart:%s",
			p.Name, textformat.FormatList(unschedulable))
		return nil
	}
	return fmt.Errorf("with the new labels and taints of %s, these would be unschedulable at their next restart:%s\n"+
		"The pool is unchanged. Change the workloads first, or give them another pool in an earlier update; "+
		"drain.force makes the edit regardless", p.Name, textformat.FormatList(unschedulable))
}

// simulateNodeChange also checks the pools whose changes were allowed earlier in the run, which may have relied on this
// one.
func (s Step) simulateNodeChange(
	ctx context.Context, name string, change scheduling.NodeChange,
) (unschedulable []string, err error) {
	changes := s.Run.addNodeChange(name, change)
	cluster, err := s.newReconciler().Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, changed := range slices.Sorted(maps.Keys(changes)) {
		owner := s.Intent.Pools.FindOwner(changed)
		wasForced := changed != name && owner != nil && owner.Drain.Force
		// Google is called only if the existing nodes are not enough.
		if wasForced || len(scheduling.SimulateNodeChanges(cluster.Cache, changed, changes, nil)) == 0 {
			continue
		}
		gkeCluster, err := s.Cloud.GetCluster(ctx)
		if err != nil {
			return nil, err
		}
		if pool := capacity.FindPool(gkeCluster.NodePools, changed); pool != nil {
			lines, err := s.newSimulator(cluster, gkeCluster).SimulateNodeChanges(ctx, pool, changes)
			if err != nil {
				return nil, err
			}
			unschedulable = append(unschedulable, lines...)
		}
	}
	return unschedulable, nil
}

// ExceedsLimit reports whether a pool has more nodes than limit allows. A pool that does not exist has none.
func ExceedsLimit(ctx context.Context, cloud reconciler.Cloud, name string, limit capacity.Limit) (bool, error) {
	pool, err := cloud.GetNodePool(ctx, name)
	if pool == nil {
		return false, err
	}
	sizes, err := cloud.GetTargetSizes(ctx, pool)
	return limit.IsExceededBy(sizes), err
}

// shrinkPool drains and deletes the nodes that exceed p's size or maximum, so that GKE has none to choose.
func (s Step) shrinkPool(ctx context.Context, p Pool) error {
	limit := capacity.NewLimit(p.FixedSize, p.Autoscaling)
	if limit == nil || p.Drain.Disabled {
		return nil
	}
	if exceeds, err := ExceedsLimit(ctx, s.Cloud, p.Name, *limit); !exceeds {
		return err
	}
	if !s.Cloud.CanUpdateInstanceGroups(ctx) {
		if p.FixedSize != nil {
			return fmt.Errorf("%s has more nodes than nodeCount, and choosing which to delete needs %s. Run `pulumi refresh`, "+
				"and the next `pulumi up` rotates it instead", p.Name, gcp.InstanceGroupUpdatePermission)
		}
		s.Log.Warnf("%s has more nodes than its new maximum, and without %s they are left to its autoscaler",
			p.Name, gcp.InstanceGroupUpdatePermission)
		return nil
	}
	request := s.Intent.newDrainRequest(p.Name, "", &p.Drain)
	// The run's other pools may not have been created yet, and those that it replaces may still be needed.
	request.Limit, request.NewPools, request.OtherDrains = limit, nil, nil
	request.Reason = "its size or its maximum was lowered"
	if err := s.Intent.checkApproval(ctx); err != nil {
		return err
	}
	return s.drainPool(ctx, request)
}
