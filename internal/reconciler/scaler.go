package reconciler

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/textformat"
)

// scaler adds and deletes single nodes, and keeps all generations of a pool together within drain.extraNodes.
type scaler struct{ attempt *attempt }

// startScaleUp raises each zone of pool to sizes. It does not wait for the nodes.
func (s scaler) startScaleUp(ctx context.Context, pool *container.NodePool, sizes capacity.ZoneSizes) error {
	cloud := s.attempt.reconciler.Cloud
	current, err := capacity.FetchSizes(ctx, cloud, pool)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, zone := range pool.Locations {
		if sizes[zone] > current[zone] {
			group.Go(func() error { return cloud.ResizeZone(ctx, pool, zone, sizes[zone]) })
		}
	}
	if err := group.Wait(); !gcp.IsForbidden(err) {
		return err
	}
	// GKE's own resize has one size for all zones, and must not shrink any. The autoscaler adds what it cannot.
	if size := sizes.ChooseUniformSize(pool); size >= current.Max() && size*len(pool.Locations) > current.Total() {
		return cloud.ResizeNodePool(ctx, pool.Name, size)
	}
	return nil
}

// deleteNodes deletes nodes of pool, and returns once their Node objects are gone.
func (s scaler) deleteNodes(ctx context.Context, pool *container.NodePool, nodes ...*corev1.Node) error {
	a := s.attempt
	ctx, cancel := context.WithTimeout(ctx, OperationTimeout)
	defer cancel()
	a.status.showWait("%s of %s to be deleted", textformat.FormatCount(len(nodes), "node"), pool.Name)
	namesByZone := map[string][]string{}
	for _, node := range nodes {
		zone := kubestate.GetZone(node)
		namesByZone[zone] = append(namesByZone[zone], node.Name)
	}
	var group errgroup.Group
	for zone, names := range namesByZone {
		group.Go(func() error { return a.reconciler.Cloud.RemoveNodes(ctx, pool, zone, names) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	deleted := kubestate.NewNodeScope(pool.Name, nodes...)
	return waitForCache(ctx, "Kubernetes to remove the deleted nodes of "+pool.Name, func() bool {
		return len(a.cluster.Cache.ListNodesIn(deleted)) == 0
	})
}

// waitForCache waits for a condition that reads only the cache, and so can be polled often.
func waitForCache(ctx context.Context, waitingFor string, condition func() bool) error {
	isMet := func(context.Context) (bool, error) { return condition(), nil }
	if wait.PollUntilContextCancel(ctx, cachePollInterval/5, true, isMet) != nil {
		return fmt.Errorf("stopped waiting for %s: %w", waitingFor, context.Cause(ctx))
	}
	return nil
}

func (s scaler) getOriginalSizes() capacity.ZoneSizes {
	return s.attempt.journal.getEntry().OriginalSizes
}

// recordOriginalSizes stores the old pool's sizes in the journal, before the first of its nodes is deleted.
func (s scaler) recordOriginalSizes(ctx context.Context) error {
	if s.getOriginalSizes() != nil {
		return nil
	}
	a := s.attempt
	return a.journal.updateEntry(ctx, func(entry *journal.Entry) {
		entry.OriginalSizes = capacity.CountNodesByZone(a.cluster.Cache.ListNodes(a.request.Pool))
	})
}

// deleteDeadNode also lowers the old pool's size, which restoreOriginalSizes undoes.
func (s scaler) deleteDeadNode(ctx context.Context, node *corev1.Node) error {
	if err := s.recordOriginalSizes(ctx); err != nil {
		return err
	}
	s.attempt.reconciler.Log.Infof("deleting %s, which is not Ready and keeps a StatefulSet from replacing its pod",
		node.Name)
	return s.deleteNodes(ctx, s.attempt.oldPool, node)
}

// restoreOriginalSizes replaces the nodes that the old pool has lost, as far as drain.extraNodes allows. For that it
// deletes the successor's idle nodes. It does not wait for the new nodes.
func (s scaler) restoreOriginalSizes(ctx context.Context) error {
	a := s.attempt
	if a.journal.stored == nil || s.getOriginalSizes() == nil || a.request.Limit != nil {
		return nil
	}
	original := s.getOriginalSizes()
	current, err := capacity.FetchSizes(ctx, a.reconciler.Cloud, a.oldPool)
	missingCount := current.CountMissing(original)
	if err != nil || missingCount == 0 {
		return err
	}
	if !a.request.isBatched() {
		return s.startScaleUp(ctx, a.oldPool, original.RaiseTo(current))
	}
	successor, err := a.reconciler.Cloud.GetNodePool(ctx, a.request.Successor)
	if successor == nil {
		return err
	}
	if idle := a.cluster.Cache.ListIdleNodes(a.request.Successor); len(idle) > 0 {
		idle = idle[:min(len(idle), missingCount)]
		if err := a.cluster.Excluder.ExcludeNodesAndWait(ctx, idle); err != nil {
			return err
		}
		if err := s.deleteNodes(ctx, successor, idle...); err != nil {
			return err
		}
	}
	_, err = s.scaleUpWithinLimit(ctx, a.oldPool, original)
	return err
}

// getNodeLimit returns the most nodes that all generations may have together.
func (s scaler) getNodeLimit() int {
	return computeNodeLimit(s.getOriginalSizes().Total(), s.attempt.gate.scheduling.TargetSizes,
		*s.attempt.request.Settings)
}

func computeNodeLimit(originalCount int, target capacity.ZoneSizes, settings plan.Settings) int {
	return max(originalCount, target.Total()) + *settings.ExtraNodes
}

// listOtherGenerations names the pool's other generations, which an unfinished rotation may have left.
func (s scaler) listOtherGenerations() []string {
	request := s.attempt.request
	owner := s.attempt.reconciler.Pools.FindOwner(request.Pool)
	if owner == nil {
		return nil
	}
	return slices.DeleteFunc(owner.ListPredecessors(), func(pool string) bool {
		return pool == request.Pool || pool == request.Successor
	})
}

func (s scaler) countOtherGenerationNodes() (count int) {
	for _, pool := range s.listOtherGenerations() {
		count += len(s.attempt.cluster.Cache.ListNodes(pool))
	}
	return count
}

// scaleUpWithinLimit starts to raise a generation to sizes, and returns how many of those nodes the limit excludes. Two
// old generations may drain at once, so they are serialized, or both would use the same extra nodes.
func (s scaler) scaleUpWithinLimit(
	ctx context.Context, pool *container.NodePool, sizes capacity.ZoneSizes,
) (excludedCount int, err error) {
	a, r := s.attempt, s.attempt.reconciler
	if err := r.Session.scaleUpMutex.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer r.Session.scaleUpMutex.Release(1)
	gkeCluster, err := r.Cloud.GetCluster(ctx)
	if err != nil {
		return 0, err
	}
	extraCount, requested := s.getNodeLimit(), map[string]capacity.ZoneSizes{}
	for _, name := range append(s.listOtherGenerations(), a.request.Pool, a.request.Successor) {
		if generation := capacity.FindPool(gkeCluster.NodePools, name); generation != nil {
			if requested[name], err = r.Cloud.GetTargetSizes(ctx, generation); err != nil {
				return 0, err
			}
		}
		// A node counts from when its VM is requested until its Node object is gone.
		extraCount -= requested[name].RaiseTo(capacity.CountNodesByZone(a.cluster.Cache.ListNodes(name))).Total()
	}
	allowed := requested[pool.Name].GrowToward(sizes, extraCount, nil)
	return allowed.CountMissing(sizes), s.startScaleUp(ctx, pool, allowed)
}
