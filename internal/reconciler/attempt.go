package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
)

// attempt is one attempt at draining a pool. Its methods are the steps of Reconciler.DrainPool.
type attempt struct {
	reconciler Reconciler
	request    DrainRequest
	cluster    *drain.Cluster
	// oldPool is the pool as GKE had it when the attempt began.
	oldPool *container.NodePool
	lease   *journal.Lease

	status   *statusLine
	journal  *journalWriter
	marks    *markSet
	controls *controlWatcher
	gate     *capacityGate
	scaler   scaler
	batches  *batchDrain

	// configHash is the digest of the config under which this attempt runs.
	configHash string
	// soaked says that the last attempt got as far as the delete.
	soaked    bool
	movedPods int
}

func newAttempt(
	r Reconciler, request DrainRequest, cluster *drain.Cluster, oldPool *container.NodePool, status *statusLine,
) *attempt {
	a := &attempt{
		reconciler: r, request: request, cluster: cluster, oldPool: oldPool, status: status,
		journal: &journalWriter{api: cluster.API, pool: request.Pool}, marks: &markSet{marker: cluster.Marker},
		controls: &controlWatcher{
			api: cluster.API, pool: request.Pool, timeout: request.Settings.Timeout.Duration, status: status,
		},
	}
	a.gate = &capacityGate{attempt: a, stockouts: map[string]error{}}
	a.scaler, a.batches = scaler{a}, &batchDrain{attempt: a}
	return a
}

var errLeaseTimeout = errors.New("timed out waiting for the Lease")

// acquireLease returns a context that ends if another run takes the cluster's Lease.
func (a *attempt) acquireLease(ctx context.Context) (context.Context, func(), error) {
	timeout := max(a.request.Settings.Timeout.Duration, OperationTimeout)
	waitCtx, cancel := context.WithTimeoutCause(ctx, timeout, errLeaseTimeout)
	defer cancel()
	lease, release, err := a.reconciler.Session.acquireLease(waitCtx, a.cluster, a.status.showLeaseWait)
	if err != nil {
		return nil, nil, fmt.Errorf("%w\nPool %s is kept, and no pod has been moved. Run `pulumi up` again", err,
			a.request.Pool)
	}
	a.lease = lease
	ctx, stop := lease.WithCancelOnLoss(ctx)
	go a.status.showOutages(ctx, lease)
	return ctx, func() { stop(); release() }, nil
}

// recordStart stores the attempt and the autoscaler's settings in the journal, before anything is changed. It returns
// the *drain.Failure of an earlier attempt if this one would repeat it.
func (a *attempt) recordStart(ctx context.Context) error {
	gkeCluster, err := a.reconciler.Cloud.GetCluster(ctx)
	if err != nil {
		return err
	}
	var repeated *journal.RollbackCause
	request := a.request
	a.configHash = hashConfig(gkeCluster, request)
	err = a.journal.updateJournal(ctx, func(j *journal.Journal) {
		for pool := range j.Entries {
			if capacity.FindPool(gkeCluster.NodePools, pool) == nil {
				j.ArchiveEntry(pool)
			}
		}
		entry := j.GetOrCreateEntry(request.Pool)
		wasCanceledCleanly := entry.Outcome == journal.OutcomeCanceled && len(entry.MovedWorkloads) == 0
		if entry.StartedAt.IsZero() || entry.Outcome == journal.OutcomeShrunk || wasCanceledCleanly {
			entry.Summary = journal.Summary{Pool: request.Pool, StartedAt: time.Now().UTC().Truncate(time.Second)}
			entry.OriginalSizes = nil
			migrateFormat1(a, entry)
		}
		a.soaked = a.soaked || entry.Outcome == journal.OutcomeDrained
		if repeated = findRepeatedCause(a.cluster.Cache, entry, a.configHash); repeated == nil {
			entry.Successor, entry.Settings = request.Successor, (*journal.DrainSettings)(request.Settings)
			entry.RollbackCause, entry.Outcome, entry.EndedAt = nil, "", time.Time{}
			entry.Reason, entry.IsRotation = cmp.Or(request.Reason, entry.Reason), request.IsRotation
			addMovedWorkloads(entry, a.cluster.Observer.MeasureOperatorBaselines(request.Pool))
		}
		if capacity.HasAutoscaler(a.oldPool) {
			entry.Autoscaling = a.oldPool.Autoscaling
		}
	})
	if err == nil && repeated != nil {
		// Another rollback changes nothing, unless the last run did not finish or something has been undone since.
		return newRepeatedError(repeated)
	} else if err == nil {
		journal.EmitEvent(ctx, a.cluster.API, a.journal.getEntry().Summary)
	}
	return err
}

// uncordonTargets undoes what an earlier attempt did to the pools that the pods move to.
func (a *attempt) uncordonTargets(ctx context.Context) error {
	r, stored, successor := a.reconciler, a.journal.stored, a.request.Successor
	if r.Session.hasFailed(successor) {
		return fmt.Errorf("cannot move pods to %s: other pods have failed there in this run", successor)
	}
	if len(a.journal.getEntry().TemporaryCordons) > 0 {
		if err := removeTemporaryCordons(ctx, a.cluster, a.request.Pool); err != nil {
			return err
		}
	}
	if successor != "" {
		entry := stored.Entries[successor]
		if entry == nil || isRestored(entry) {
			return nil
		}
		return r.restorePool(ctx, a.cluster, successor)
	}
	// The only pool for these pods may be a quarantined one whose own rotation is about to retry.
	for otherPool, otherSuccessor := range a.request.OtherDrains {
		cause := stored.GetOrCreateEntry(otherPool).RollbackCause
		willRetry := cause == nil || !cause.LostReadyPods
		if willRetry && stored.GetOrCreateEntry(otherSuccessor).Quarantined && !r.Session.hasFailed(otherSuccessor) {
			if err := r.restorePool(ctx, a.cluster, otherSuccessor); err != nil {
				return err
			}
		}
	}
	return nil
}

func isRestored(entry *journal.Entry) bool {
	return entry.Outcome == journal.OutcomeCanceled && !entry.Quarantined && entry.Autoscaling == nil
}

// removeStaleCordons removes the cordons that a killed run left on a pool of which only some nodes are to be cordoned.
func (a *attempt) removeStaleCordons(ctx context.Context) error {
	cordonsWholePool := a.request.Limit == nil && !a.request.isBatched()
	if cordonsWholePool || a.journal.getEntry().Quarantined {
		return nil
	}
	return errors.Join(a.cluster.Excluder.IncludePool(ctx, a.request.Pool),
		a.cluster.Marker.RemoveUnusedMark(ctx, nodeops.Cordon, a.request.Pool))
}

// protectSuccessorNodes keeps the autoscaler from removing new nodes that have no pods yet.
func (a *attempt) protectSuccessorNodes(ctx context.Context) error {
	if a.request.Successor == "" || a.request.isBatched() {
		return nil
	}
	return a.marks.acquireMark(ctx, nodeops.ScaleDownProtection, a.request.Successor)
}

// disableAutoscaler keeps the old pool from scaling up for the pods that leave it.
func (a *attempt) disableAutoscaler(ctx context.Context) error {
	if !capacity.HasAutoscaler(a.oldPool) || a.oldPool.Status == "ERROR" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, OperationTimeout)
	defer cancel()
	a.status.showWait("GKE to disable the autoscaler")
	return a.reconciler.Cloud.SetAutoscaling(ctx, a.request.Pool, nil)
}

// cordonNodes cordons every pool that is about to be deleted before a pod leaves any, so that no pod has to move twice.
func (a *attempt) cordonNodes(ctx context.Context) error {
	for _, pool := range a.gate.scheduling.CordonedPools {
		// A pool that is replaced node by node may need the capacity of its own nodes.
		owner := a.reconciler.Pools.FindOwner(pool)
		if isBatched := owner != nil && owner.Drain.ExtraNodes != nil; isBatched || a.reconciler.Session.hasFailed(pool) {
			continue
		}
		if err := a.marks.acquireMark(ctx, nodeops.Cordon, pool); err != nil {
			return err
		}
	}
	switch {
	case a.request.Limit != nil:
		return a.cluster.Marker.CordonNodes(ctx, a.gate.scheduling.Draining)
	case a.request.isBatched():
		return nil
	}
	return a.marks.acquireMark(ctx, nodeops.Cordon, a.request.Pool)
}

func (a *attempt) movePods(ctx context.Context) error {
	if a.request.isBatched() && a.gate.scheduling.Successor != nil {
		return a.batches.drainBatches(ctx)
	}
	return a.cluster.Controller.DrainNodes(ctx, a.newJob(a.gate.scheduling.Draining))
}

func (a *attempt) newJob(scope kubestate.Scope) drain.Job {
	entry := a.journal.getEntry()
	return drain.Job{
		Pool: a.request.Pool, NodeNames: scope.NodeNames, Successor: a.request.Successor, Settings: *a.request.Settings,
		UnschedulablePods: a.gate.unschedulablePods, BestEffort: a.request.BestEffort, StartedAt: entry.StartedAt,
		Soaked: a.soaked, MovedWorkloads: decodeBaselines(entry), AllBaselines: mergeUnfinishedBaselines(a.journal.stored),
		HoldsLease: a.lease.IsValid, IsPaused: a.controls.paused.Load, ReportProgress: a.status.showProgress,
		DeleteNode: a.scaler.deleteDeadNode, AddMovedPods: func(count int) { a.movedPods += count },
		StoreBaselines: func(ctx context.Context, baselines plan.Baselines) error {
			return a.journal.updateEntry(ctx, func(entry *journal.Entry) { addMovedWorkloads(entry, baselines) })
		},
	}
}

// deleteSurplusNodes ends a shrink.
func (a *attempt) deleteSurplusNodes(ctx context.Context) error {
	if a.request.Limit == nil {
		return nil
	}
	return a.scaler.deleteNodes(ctx, a.oldPool, a.cluster.Cache.ListNodesIn(a.gate.scheduling.Draining)...)
}
