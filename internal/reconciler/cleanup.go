package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
)

// cleanupTimeout allows for a control plane outage, and then for a GKE operation.
const cleanupTimeout = 20 * time.Minute

// newCleanupContext returns a context for the work that must be done although ctx has ended.
func newCleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// finishDrain removes every mark but the drained pool's cordon. After a shrink it removes that too.
func (a *attempt) finishDrain(ctx context.Context) error {
	ctx, cancel := newCleanupContext(ctx)
	defer cancel()
	recordOutcome := func(outcome journal.Outcome) error {
		return a.journal.updateEntry(ctx, func(entry *journal.Entry) { entry.SetOutcome(outcome) })
	}
	if a.request.Limit != nil {
		return errors.Join(a.marks.releaseMarks(ctx), a.reconciler.restorePool(ctx, a.cluster, a.request.Pool),
			recordOutcome(journal.OutcomeShrunk))
	}
	a.marks.retainMarks(a.request.Pool)
	err := errors.Join(a.marks.releaseMarks(ctx), a.batches.restoreSuccessorAutoscaler(ctx),
		recordOutcome(journal.OutcomeDrained))
	if err != nil {
		return fmt.Errorf("%w\nPool %s is drained, and is kept until the next `pulumi up` has finished the cleanup",
			err, a.request.Pool)
	}
	return nil
}

// publishReport adds this attempt to the journal's report, logs that, and emits it as an Event.
func (a *attempt) publishReport(ctx context.Context) {
	// The pool is in a safe state by now, so this does not wait long in a control plane outage.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	r, pool, duration := a.reconciler, a.request.Pool, time.Since(a.status.startedAt)
	downtimes := a.cluster.Outages.TakeDowntimes(decodeBaselines(a.journal.getEntry()))
	report := a.journal.getEntry().Summary
	err := a.journal.updateJournal(ctx, func(j *journal.Journal) {
		entry := j.GetOrCreateEntry(pool)
		entry.AddAttempt(duration, a.movedPods)
		for workload, downtime := range downtimes {
			entry.AddDowntime(journal.Workload(workload), downtime)
		}
		if report = entry.Summary; entry.Outcome == journal.OutcomeShrunk {
			j.ArchiveEntry(pool)
		}
	})
	if err != nil {
		r.Log.Warnf("the report of this drain could not be stored in the journal: %v", err)
	}
	journal.EmitEvent(ctx, a.cluster.API, report)
	r.Log.Infof("%s", report)
	r.Session.setReport(pool, report)
}

// undoChanges uncordons the pool after a failure, whichever run cordoned it, and adds the pool's state to failure.
// After a Ctrl-C the program has five seconds, so the quick steps come first.
func (a *attempt) undoChanges(ctx context.Context, failure error) error {
	if cause := context.Cause(ctx); cause != nil && !errors.Is(failure, cause) && !errors.Is(cause, context.Canceled) {
		failure = fmt.Errorf("%w: %w", cause, failure)
	}
	ctx, cancel := newCleanupContext(ctx)
	defer cancel()
	a.status.showWait("the pool to be uncordoned")
	cluster, pool := a.cluster, a.request.Pool
	isRecorded := a.journal.stored != nil
	isQuarantined := isRecorded && a.journal.getEntry().Quarantined
	if isQuarantined {
		a.marks.retainMarks(pool)
	}
	errs := []error{cluster.Excluder.IncludePool(ctx, pool), a.marks.releaseMarks(ctx)}
	if !isQuarantined {
		errs = append(errs, cluster.Marker.UncordonPool(ctx, pool))
	}
	errs = append(errs, cluster.Detacher.ReattachPool(ctx, pool))
	if a.request.Successor != "" {
		errs = append(errs, cluster.Marker.RemoveUnusedMark(ctx, nodeops.ScaleDownProtection, a.request.Successor))
	}
	// In a batched drain, the successor has the nodes that the old pool has lost.
	if errs = append(errs, a.batches.restoreSuccessorAutoscaler(ctx)); !a.request.isBatched() {
		errs = append(errs, a.scaler.restoreOriginalSizes(ctx))
	}
	if isRecorded && !isQuarantined {
		restoreErr := a.reconciler.restoreAutoscaler(ctx, cluster, pool, a.journal.getEntry().Autoscaling)
		errs = append(errs, restoreErr, a.journal.updateEntry(ctx, func(entry *journal.Entry) {
			entry.SetOutcome(journal.OutcomeFailed)
			if restoreErr == nil {
				entry.Autoscaling = nil
			}
		}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w\nPool %s is kept, but may still be cordoned or have its autoscaler disabled. The next "+
			"`pulumi up` resumes the drain", errors.Join(failure, err), pool)
	}
	if isQuarantined {
		return fmt.Errorf("%w\nPool %s is kept, and remains cordoned. Fix the cause, then run `pulumi up` again", failure,
			pool)
	}
	return fmt.Errorf("%w\nPool %s is kept, and is schedulable again; the moved pods remain on their new nodes. Fix the "+
		"cause or raise drain.timeout, then run `pulumi up` again to resume the drain", failure, pool)
}

// restoreAutoscaler enables a pool's autoscaler again, unless settings is nil.
func (r Reconciler) restoreAutoscaler(
	ctx context.Context, cluster *drain.Cluster, name string, settings *container.NodePoolAutoscaling,
) error {
	if settings != nil {
		pool, err := r.Cloud.GetNodePool(ctx, name)
		if pool == nil {
			return err
		}
		// An operation in progress may be the one that disables it.
		if !capacity.HasAutoscaler(pool) || pool.Status == "RECONCILING" {
			if err := r.Cloud.SetAutoscaling(ctx, name, settings); err != nil {
				return err
			}
		}
	}
	return cluster.Marker.RemoveAnnotation(ctx, name, autoscalingAnnotation)
}

// CancelDrain undoes what a killed run did to one of the program's pools that is kept after all.
func (r Reconciler) CancelDrain(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, OperationTimeout)
	defer cancel()
	cluster, err := r.Connect(ctx)
	if err != nil {
		return err
	}
	_, release, err := r.Session.acquireLease(ctx, cluster, newStatusLine(r.Log, name).showLeaseWait)
	if err != nil {
		return err
	}
	defer release()
	return r.restorePool(ctx, cluster, name)
}

// restoreSuccessor is for an old pool that someone deleted after a failed run. Its successor may be cordoned, or small.
func (r Reconciler) restoreSuccessor(ctx context.Context, cluster *drain.Cluster, request DrainRequest) error {
	if err := r.restorePool(ctx, cluster, request.Successor); err != nil {
		return err
	}
	if owner := r.Pools.findCurrent(request.Successor); owner != nil && owner.FixedSize != nil && request.isBatched() {
		return r.ScaleUpToFixedSize(ctx, *owner)
	}
	return nil
}

// restorePool undoes all that any drain has done to a pool, and to the pools that were cordoned for its rollback.
func (r Reconciler) restorePool(ctx context.Context, cluster *drain.Cluster, name string) error {
	stored, err := journal.Read(ctx, cluster.API)
	if err != nil {
		return err
	}
	autoscaling := stored.GetOrCreateEntry(name).Autoscaling
	// The program's settings take precedence over the journal's, once the provider has applied them.
	if owner := r.Pools.findCurrent(name); owner != nil && (owner.Registered || owner.IsNew) {
		autoscaling = owner.Autoscaling
	}
	if err := errors.Join(
		cluster.Excluder.IncludePool(ctx, name),
		cluster.Marker.UncordonPool(ctx, name),
		cluster.Marker.RemoveUnusedMark(ctx, nodeops.ScaleDownProtection, name),
		removeTemporaryCordons(ctx, cluster, name),
		r.restoreAutoscaler(ctx, cluster, name, autoscaling),
	); err != nil {
		return err
	}
	_, err = journal.Update(ctx, cluster.API, func(j *journal.Journal) {
		if entry := j.Entries[name]; entry != nil {
			entry.SetOutcome(journal.OutcomeCanceled)
			entry.Autoscaling, entry.RollbackCause, entry.Quarantined = nil, nil, false
			// The baselines of unhealthy workloads are kept, so that another drain of the pool disrupts them no further.
			maps.DeleteFunc(entry.MovedWorkloads, func(workload journal.Workload, baseline journal.Baseline) bool {
				return cluster.Observer.MeetsBaseline(kubestate.Workload(workload), plan.Baseline(baseline))
			})
		}
	})
	return err
}

// removeTemporaryCordons uncordons the pools that were cordoned for the rollback to the named pool, by this run or by
// one that was killed. A pool that is quarantined or drained remains cordoned.
func removeTemporaryCordons(ctx context.Context, cluster *drain.Cluster, name string) error {
	stored, err := journal.Read(ctx, cluster.API)
	if err != nil || len(stored.GetOrCreateEntry(name).TemporaryCordons) == 0 {
		return err
	}
	for _, pool := range stored.GetOrCreateEntry(name).TemporaryCordons {
		if other := stored.GetOrCreateEntry(pool); !other.Quarantined && other.Outcome != journal.OutcomeDrained {
			if err := cluster.Marker.RemoveUnusedMark(ctx, nodeops.Cordon, pool); err != nil {
				return err
			}
		}
	}
	_, err = journal.Update(ctx, cluster.API, func(j *journal.Journal) { j.GetOrCreateEntry(name).TemporaryCordons = nil })
	return err
}
