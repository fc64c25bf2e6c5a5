package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
	"github.com/poolshift/poolshift/internal/textformat"
)

const (
	// maxCapacityWait limits each wait for nodes, as does drain.timeout.
	maxCapacityWait = 20 * time.Minute
	// The cache is cheap to poll, and Google's API is not.
	cachePollInterval = 100 * time.Millisecond
	cloudPollInterval = 5 * time.Second
)

// capacityGate holds an attempt until the pods have Ready nodes to move to.
type capacityGate struct {
	attempt *attempt
	// stockouts holds the successor's zones that have failed to supply nodes.
	stockouts map[string]error

	// waitForCapacity sets these. scheduling says which nodes are drained, and where their pods can be scheduled.
	scheduling capacity.SchedulingRequest
	simulator  capacity.Simulator
	// unschedulablePods are deleted with the pool.
	unschedulablePods []types.UID
}

func (g *capacityGate) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(g.attempt.request.Settings.Timeout.Duration, maxCapacityWait))
}

// waitForCapacity returns once the pool's pods fit elsewhere, or will as the successor grows node by node.
func (g *capacityGate) waitForCapacity(ctx context.Context) error {
	a := g.attempt
	ctx, cancel := g.withTimeout(ctx)
	defer cancel()
	targetPools := a.request.NewPools
	if a.request.Successor != "" {
		targetPools = []string{a.request.Successor}
	}
	for _, name := range targetPools {
		if err := g.waitForReadyNodes(ctx, name); err != nil && !g.skipStockedOutZone(err) {
			return err
		}
	}
	for {
		gkeCluster, err := a.reconciler.Cloud.GetCluster(ctx)
		if err != nil || capacity.FindPool(gkeCluster.NodePools, a.request.Pool) == nil {
			return err
		}
		if err := g.planScheduling(ctx, gkeCluster); err != nil || g.scheduling.Successor == nil || a.request.isBatched() {
			return err
		}
		if err := g.scaleUpAndWait(ctx, g.scheduling.Successor, g.scheduling.TargetSizes); !g.skipStockedOutZone(err) {
			return err
		}
	}
}

// planScheduling sets scheduling, with target sizes that are large enough for the pods: they may need more nodes than
// the old pool has, and the load may have grown since the successor was sized.
func (g *capacityGate) planScheduling(ctx context.Context, gkeCluster *container.Cluster) (err error) {
	a, request := g.attempt, g.attempt.request
	g.simulator = capacity.Simulator{
		Cloud: a.reconciler.Cloud, Cache: a.cluster.Cache, Cluster: gkeCluster,
		ListPlannedPools: func() []*container.NodePool { return nil }, // Only a preview plans pools.
	}
	g.scheduling, err = a.reconciler.NewSchedulingRequest(ctx, a.cluster, gkeCluster, request, a.journal.stored)
	if err != nil {
		return err
	}
	if len(g.stockouts) > 0 {
		g.redistributeTargetSizes()
	}
	result, _, err := g.simulator.SimulateDrain(ctx, g.scheduling)
	switch {
	case err != nil:
		return err
	case request.BestEffort:
		g.unschedulablePods = slices.Concat(result.UnschedulablePods, a.cluster.Cache.ListBarePods(request.Pool))
	case len(result.Unschedulable) > 0 && !request.Settings.Force:
		unschedulable := capacity.NewUnschedulableError([]string{request.Pool}, result.Unschedulable)
		return errors.Join(append(slices.Collect(maps.Values(g.stockouts)), unschedulable)...)
	}
	needed := capacity.CountNodesByZone(a.cluster.Cache.ListNodes(request.Successor)).AddNodes(result.AddedNodes[0])
	g.scheduling.TargetSizes = g.scheduling.TargetSizes.RaiseTo(needed)
	if settings := *request.Settings; settings.RefuseDowntime {
		return CheckDowntimeAllowed(a.cluster.SurveyScope(ctx, g.scheduling.Draining, settings, true), settings)
	}
	return nil
}

// redistributeTargetSizes moves the nodes that the stocked-out zones lack to the successor's other zones.
func (g *capacityGate) redistributeTargetSizes() {
	successor := new(*g.scheduling.Successor)
	successor.Locations = slices.DeleteFunc(slices.Clone(successor.Locations), func(zone string) bool {
		return g.stockouts[zone] != nil
	})
	target := g.scheduling.TargetSizes
	current, remaining := capacity.CountNodesByZone(g.attempt.cluster.Cache.ListNodes(successor.Name)), target.Total()
	for zone := range g.stockouts {
		remaining -= current[zone]
		delete(target, zone)
	}
	g.scheduling.Successor = successor
	g.scheduling.TargetSizes = target.ClampToLimit(remaining, capacity.GetPoolLimit(successor))
}

// scaleUpAndWait raises each zone of pool to sizes, and waits for the new nodes.
func (g *capacityGate) scaleUpAndWait(ctx context.Context, pool *container.NodePool, sizes capacity.ZoneSizes) error {
	a := g.attempt
	if capacity.CountNodesByZone(a.cluster.Cache.ListNodes(pool.Name)).CountMissing(sizes) == 0 {
		return nil
	}
	a.status.showWait("%s to grow to %s", pool.Name, textformat.FormatCount(sizes.Total(), "node"))
	if err := a.scaler.startScaleUp(ctx, pool, sizes); err != nil {
		return err
	}
	return g.waitForReadyNodes(ctx, pool.Name)
}

// waitForReadyNodes waits until a pool is RUNNING and has as many Ready nodes as its instance groups should, with their
// DaemonSets Ready and their startup taints removed. It returns a *drain.Failure for a DaemonSet that does not start,
// and a *stockoutError for nodes that a zone cannot supply.
func (g *capacityGate) waitForReadyNodes(ctx context.Context, name string) error {
	a, cache := g.attempt, g.attempt.cluster.Cache
	pool, err := a.reconciler.WaitUntilRunning(ctx, name)
	if err != nil {
		return err
	}
	// A GPU node is Ready minutes before its driver is installed.
	needsGPU := len(pool.Config.Accelerators) > 0 && slices.ContainsFunc(cache.ListNodes(a.request.Pool), hasGPU)
	isUnusable := func(node *corev1.Node) bool { return !kubestate.IsNodeReady(node) || needsGPU && !hasGPU(node) }
	var sizes capacity.ZoneSizes
	for startedAt, polledAt := time.Now(), (time.Time{}); ; {
		if time.Since(polledAt) >= cloudPollInterval {
			if !polledAt.IsZero() {
				err = g.checkStockout(ctx, pool, sizes)
			}
			if polledAt = time.Now(); err == nil {
				sizes, err = capacity.FetchSizes(ctx, a.reconciler.Cloud, pool)
			}
			if err != nil {
				return err
			}
		}
		var waitingFor string
		readyCount := len(slices.DeleteFunc(cache.ListNodes(name), isUnusable))
		daemonSet, isFinal := drain.FindUnreadyDaemonSet(cache, a.request.Pool, name, *a.request.Settings,
			time.Since(startedAt))
		switch {
		case isFinal:
			return daemonSet
		case daemonSet != nil:
			waitingFor = a.status.showWait("%s to be Ready on %s (pod %s: %s)",
				daemonSet.Workload, name, daemonSet.Pod, daemonSet.Reason)
		case readyCount < sizes.Total():
			waitingFor = a.status.showWait("the nodes of %s to be Ready (%d of %d are)", name, readyCount, sizes.Total())
		default:
			taint := capacity.FindStartupTaint(cache, a.oldPool, pool)
			if taint == "" {
				return nil
			}
			waitingFor = a.status.showWait("the startup taint %s to be removed from the nodes of %s", taint, name)
		}
		select {
		case <-time.After(cachePollInterval):
		case <-ctx.Done():
			return errors.New("stopped waiting for " + waitingFor)
		}
	}
}

func hasGPU(node *corev1.Node) bool {
	gpus := node.Status.Allocatable[scheduling.GPU]
	return !gpus.IsZero()
}

// stockoutError says that a zone cannot supply a pool's nodes.
type stockoutError struct{ pool, zone, reason string }

func (e *stockoutError) Error() string {
	return fmt.Sprintf("%s cannot get more nodes in %s: %s", e.pool, e.zone, e.reason)
}

// checkStockout cancels the nodes that a zone repeatedly fails to create, and then returns a *stockoutError.
func (g *capacityGate) checkStockout(ctx context.Context, pool *container.NodePool, sizes capacity.ZoneSizes) error {
	cloud, current := g.attempt.reconciler.Cloud, capacity.CountNodesByZone(g.attempt.cluster.Cache.ListNodes(pool.Name))
	for _, zone := range slices.Sorted(maps.Keys(sizes)) {
		if current[zone] >= sizes[zone] {
			continue
		}
		stuck, reason, err := cloud.ListFailingNodes(ctx, pool, zone)
		if err == nil && len(stuck) > 0 {
			if err = cloud.RemoveNodes(ctx, pool, zone, stuck); err == nil {
				err = &stockoutError{pool.Name, zone, reason}
			}
		}
		// A caller without permission to list or delete nodes can still wait for them.
		if err != nil && !gcp.IsForbidden(err) {
			return err
		}
	}
	return nil
}

// skipStockedOutZone reports whether err is a stockout that the successor's other zones may make up for, and records
// it.
func (g *capacityGate) skipStockedOutZone(err error) bool {
	r, successor := g.attempt.reconciler, g.attempt.request.Successor
	stockout, ok := errors.AsType[*stockoutError](err)
	owner := r.Pools.FindOwner(successor)
	if !ok || stockout.pool != successor || g.stockouts[stockout.zone] != nil || owner == nil || owner.FixedSize != nil {
		return false
	}
	g.stockouts[stockout.zone] = stockout
	r.Log.Warnf("%v; trying its other zones", stockout)
	return true
}
