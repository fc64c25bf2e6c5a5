package reconciler

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
)

// batchDrain replaces a pool within drain.extraNodes, one batch of nodes at a time: the successor is scaled up, the
// batch is drained onto it, and the batch is deleted, which frees the capacity for the next.
type batchDrain struct {
	attempt *attempt
	// autoscalerDisabled is about the successor's autoscaler.
	autoscalerDisabled bool
	// lastZones holds the zone of the previous batch.
	lastZones []string
}

func (d *batchDrain) newPlanner() batchPlanner {
	a := d.attempt
	return batchPlanner{
		observer: a.cluster.Observer, simulator: a.gate.simulator, request: a.gate.scheduling, settings: *a.request.Settings,
		originalCount: a.scaler.getOriginalSizes().Total(),
		maxNodes:      a.scaler.getNodeLimit() - a.scaler.countOtherGenerationNodes(),
	}
}

// drainBatches drains and deletes the old nodes, and leaves the successor at its full size.
func (d *batchDrain) drainBatches(ctx context.Context) error {
	a, cache := d.attempt, d.attempt.cluster.Cache
	if err := a.scaler.recordOriginalSizes(ctx); err != nil {
		return err
	}
	if err := d.disableSuccessorAutoscaler(ctx); err != nil {
		return err
	}
	// The soak applies to the first batch, so that few nodes have been deleted if it fails, and to the last.
	isFirst, mayHavePendingPods := true, len(a.journal.getEntry().MovedWorkloads) > 0
	for {
		nodeCount := len(cache.ListNodes(a.request.Pool))
		// Pods that the last batch or a killed run left Pending get their nodes before any more are moved.
		if mayHavePendingPods || nodeCount == 0 {
			err := d.drainBatch(ctx, d.planScaleUp(nodeCount), nodeCount == 0 && mayHavePendingPods)
			if err != nil || nodeCount == 0 {
				return err
			}
		}
		next, err := d.newPlanner().planNextBatch(ctx)
		lacksCapacity := next.usesOldNodes || err != nil
		if otherCount := a.scaler.countOtherGenerationNodes(); lacksCapacity && otherCount > 0 && otherCount < nodeCount {
			if err = d.waitForOtherGenerations(ctx); err == nil {
				next, err = d.newPlanner().planNextBatch(ctx)
			}
		}
		if err != nil {
			return err
		}
		if err := d.drainBatch(ctx, next, isFirst || len(next.nodes) == nodeCount); err != nil {
			return err
		}
		if err := a.controls.waitUntilResumed(ctx); err != nil {
			return err
		}
		drained := cache.ListNodesIn(kubestate.NewNodeScope(a.request.Pool, next.nodes...))
		if err := a.scaler.deleteNodes(ctx, a.oldPool, drained...); err != nil {
			return err
		}
		isFirst, mayHavePendingPods = isFirst && next.noSpareCapacity, next.noSpareCapacity
		d.lastZones = []string{kubestate.GetZone(next.nodes[0])}
	}
}

// planScaleUp returns a batch with no nodes, which only scales the successor up for the old nodes already deleted.
func (d *batchDrain) planScaleUp(oldNodeCount int) batch {
	planner := d.newPlanner()
	target := planner.request.TargetSizes
	current := capacity.CountNodesByZone(d.attempt.cluster.Cache.ListNodes(d.attempt.request.Successor))
	spareCount := planner.maxNodes - oldNodeCount - current.Total()
	replacedCount := target.Total() - oldNodeCount*target.Total()/max(1, planner.originalCount)
	addedCount := min(spareCount, *planner.settings.ExtraNodes+replacedCount-current.Total())
	return batch{successorSizes: current.GrowToward(target, addedCount, d.lastZones), usesOldNodes: true}
}

// waitForOtherGenerations lets a smaller generation drain first, which frees the capacity that this one lacks.
func (d *batchDrain) waitForOtherGenerations(ctx context.Context) error {
	a := d.attempt
	ctx, cancel := a.gate.withTimeout(ctx)
	defer cancel()
	waitingFor := a.status.showWait("the nodes of an unfinished rotation to be deleted, to stay within drain.extraNodes")
	return waitForCache(ctx, waitingFor, func() bool { return a.scaler.countOtherGenerationNodes() == 0 })
}

// disableSuccessorAutoscaler keeps it from adding nodes beyond the limit, until the drain ends.
func (d *batchDrain) disableSuccessorAutoscaler(ctx context.Context) error {
	a, name := d.attempt, d.attempt.request.Successor
	successor := capacity.FindPool(a.gate.simulator.Cluster.NodePools, name)
	if !capacity.HasAutoscaler(successor) {
		return nil
	}
	d.autoscalerDisabled = true
	err := a.journal.updateJournal(ctx, func(j *journal.Journal) {
		j.GetOrCreateEntry(name).Autoscaling = successor.Autoscaling
	})
	if err != nil {
		return err
	}
	return a.reconciler.Cloud.SetAutoscaling(ctx, name, nil)
}

// restoreSuccessorAutoscaler undoes disableSuccessorAutoscaler.
func (d *batchDrain) restoreSuccessorAutoscaler(ctx context.Context) error {
	if !d.autoscalerDisabled {
		return nil
	}
	return d.attempt.reconciler.restorePool(ctx, d.attempt.cluster, d.attempt.request.Successor)
}

// reserveNodes fails if the batch was planned with extra nodes that another generation's drain has used since.
func (d *batchDrain) reserveNodes(ctx context.Context, next batch) error {
	a := d.attempt
	// Another generation that is rolling back may have requested nodes, and have none yet.
	if a.scaler.countOtherGenerationNodes() == 0 && !a.reconciler.Session.hasFailed(a.request.Successor) {
		return nil
	}
	excludedCount, err := a.scaler.scaleUpWithinLimit(ctx, a.gate.scheduling.Successor, next.successorSizes)
	if err == nil && excludedCount > 0 {
		return fmt.Errorf("%s cannot grow within drain.extraNodes, as an unfinished rotation is using the extra nodes",
			a.request.Successor)
	}
	return err
}

func (d *batchDrain) drainBatch(ctx context.Context, next batch, withSoak bool) error {
	a := d.attempt
	waitCtx, cancel := a.gate.withTimeout(ctx)
	defer cancel()
	if err := d.reserveNodes(waitCtx, next); err != nil {
		return err
	}
	if err := a.gate.scaleUpAndWait(waitCtx, a.gate.scheduling.Successor, next.successorSizes); err != nil {
		return err
	}
	scope := kubestate.NewNodeScope(a.request.Pool, next.nodes...)
	if err := d.cordonBatch(ctx, next, scope); err != nil {
		return err
	}
	job := a.newJob(scope)
	if job.NoSpareCapacity = next.noSpareCapacity; !withSoak {
		job.Settings.Soak = new(metav1.Duration)
	}
	return a.cluster.Controller.DrainNodes(ctx, job)
}

// cordonBatch cordons the whole old pool unless the pods need its other nodes, so that they move only once.
func (d *batchDrain) cordonBatch(ctx context.Context, next batch, scope kubestate.Scope) error {
	a, pool := d.attempt, d.attempt.request.Pool
	switch isPoolCordoned := a.marks.hasCordon(pool); {
	case len(next.nodes) == 0:
	case next.usesOldNodes:
		if isPoolCordoned {
			a.marks.retainMarks(pool)
			if err := a.cluster.Marker.UncordonPool(ctx, pool); err != nil {
				return err
			}
		}
		return a.cluster.Marker.CordonNodes(ctx, scope)
	case !isPoolCordoned:
		return a.marks.acquireMark(ctx, nodeops.Cordon, pool)
	}
	return nil
}
