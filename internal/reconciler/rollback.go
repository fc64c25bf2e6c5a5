package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	container "google.golang.org/api/container/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
	"github.com/poolshift/poolshift/internal/textformat"
)

// errRolledBack marks the error of a drain whose rollback has finished.
var errRolledBack = errors.New("The drain was rolled back") //nolint:staticcheck // It starts a line of the error.

// rollback is the rollback of one attempt.
type rollback struct {
	attempt *attempt
	failure *drain.Failure
	// quarantinesSuccessor says that the successor remains cordoned, since any pod that it got would fail too.
	quarantinesSuccessor bool
	// temporaryCordons names the pools that serve other pods, and so are cordoned only during the rollback.
	temporaryCordons []string
}

// rollBack cordons the pools on which pods fail, uncordons the old one, and moves back the pods that are not serving.
// The error that it returns wraps cause.
func rollBack(ctx context.Context, a *attempt, failure *drain.Failure, cause error) error {
	oldPool, successor := a.request.Pool, a.request.Successor
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout+a.request.Settings.Timeout.Duration)
	defer cancel()
	a.status.showWait("the rollback to begin")
	failedPools := slices.Compact(slices.DeleteFunc([]string{successor, failure.Pool}, func(pool string) bool {
		return pool == "" || pool == oldPool
	}))
	r := &rollback{attempt: a, failure: failure}
	r.quarantinesSuccessor = a.request.IsRotation && slices.Contains([]string{"", successor, oldPool}, failure.Pool)
	r.temporaryCordons = slices.DeleteFunc(slices.Clone(failedPools), func(pool string) bool {
		return r.quarantinesSuccessor && pool == successor
	})
	a.reconciler.Session.markFailed(oldPool, successor)

	entry, err := r.recordStart(ctx)
	if err != nil {
		return a.undoChanges(ctx, errors.Join(cause, err))
	}
	result, err := r.restoreOldPool(ctx, entry, failedPools)
	lostReadyPods := entry.RollbackCause.LostReadyPods || len(result.Restored)+len(result.Unhealthy) > 0
	if err == nil {
		err = r.recordEnd(ctx, result, lostReadyPods)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe rollback to %s has not finished: %w\nThe next `pulumi up` resumes it", cause, oldPool, err)
	}
	return fmt.Errorf("%w\n%w: %s", cause, errRolledBack, r.formatResult(result, lostReadyPods))
}

// recordStart stores what is about to be done, so that a later run can finish it.
func (r *rollback) recordStart(ctx context.Context) (*journal.Entry, error) {
	a, failure := r.attempt, r.failure
	var successor *container.NodePool
	if r.quarantinesSuccessor {
		var err error
		if successor, err = a.reconciler.Cloud.GetNodePool(ctx, a.request.Successor); err != nil {
			return nil, err
		}
	}
	stored, err := journal.Update(ctx, a.cluster.API, func(j *journal.Journal) {
		entry := j.GetOrCreateEntry(a.request.Pool)
		lostEarlier := entry.RollbackCause != nil && entry.RollbackCause.LostReadyPods
		lostReadyPods := lostEarlier || failure.Reason == drain.ReasonAborted
		for workload, baseline := range decodeBaselines(entry) {
			lostReadyPods = lostReadyPods || !a.cluster.Observer.MeetsBaseline(workload, baseline)
		}
		entry.SetOutcome(journal.OutcomeRollingBack)
		cordons := slices.Concat(entry.TemporaryCordons, r.temporaryCordons)
		entry.TemporaryCordons = slices.Compact(slices.Sorted(slices.Values(cordons)))
		entry.RollbackCause = &journal.RollbackCause{
			Workload: journal.Workload(failure.Workload), Pod: failure.Pod, Pool: failure.Pool, Reason: failure.Reason,
			ConfigHash: a.configHash, LostReadyPods: lostReadyPods,
		}
		if successor != nil {
			successorEntry := j.GetOrCreateEntry(a.request.Successor)
			if successorEntry.Quarantined = true; capacity.HasAutoscaler(successor) {
				successorEntry.Autoscaling = successor.Autoscaling
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return stored.GetOrCreateEntry(a.request.Pool), nil
}

// restoreOldPool continues after an error, and returns all errors together.
func (r *rollback) restoreOldPool(
	ctx context.Context, entry *journal.Entry, failedPools []string,
) (drain.RollbackResult, error) {
	a, oldPool := r.attempt, r.attempt.request.Pool
	cluster, marker := a.cluster, a.cluster.Marker
	// The failed pools are cordoned before a pod is reattached or deleted, so that no replacement is scheduled there.
	errs := []error{
		cluster.Excluder.IncludePool(ctx, oldPool), a.marks.releaseMarks(ctx), marker.UncordonPool(ctx, oldPool),
	}
	for _, pool := range failedPools {
		errs = append(errs, marker.AcquireMark(ctx, nodeops.Cordon, pool),
			marker.RemoveUnusedMark(ctx, nodeops.ScaleDownProtection, pool))
	}
	errs = append(errs, cluster.Detacher.ReattachPool(ctx, oldPool))

	var autoscalers errgroup.Group
	autoscalers.Go(func() error { return a.reconciler.restoreAutoscaler(ctx, cluster, oldPool, entry.Autoscaling) })
	if r.quarantinesSuccessor {
		autoscalers.Go(func() error { return r.disableSuccessorAutoscaler(ctx) })
	}
	settings := *a.request.Settings
	if r.failure.Reason == drain.ReasonAborted {
		settings.Soak = new(metav1.Duration) // No pod is expected to fail.
	}
	result, err := drain.RollBackPods(ctx, cluster, drain.RollbackOptions{
		Pool: oldPool, Settings: settings, MovedWorkloads: decodeBaselines(entry), CordonedPools: failedPools,
		StartedAt: entry.StartedAt, ReportProgress: a.status.showProgress, AddCapacity: a.scaler.restoreOriginalSizes,
		CordonPool: r.cordonTemporarily,
	})
	errs = append(errs, err, autoscalers.Wait(), a.scaler.restoreOriginalSizes(ctx))
	if !r.quarantinesSuccessor {
		errs = append(errs, a.batches.restoreSuccessorAutoscaler(ctx))
	}
	for _, pool := range r.temporaryCordons {
		marker.DropReference(nodeops.Cordon, pool)
	}
	return result, errors.Join(append(errs, removeTemporaryCordons(ctx, cluster, oldPool))...)
}

func (r *rollback) cordonTemporarily(ctx context.Context, pool string) error {
	r.temporaryCordons = append(r.temporaryCordons, pool)
	err := r.attempt.journal.updateEntry(ctx, func(entry *journal.Entry) {
		entry.TemporaryCordons = append(entry.TemporaryCordons, pool)
	})
	if err != nil {
		return err
	}
	return r.attempt.cluster.Marker.AcquireMark(ctx, nodeops.Cordon, pool)
}

// disableSuccessorAutoscaler keeps the cordoned successor from adding schedulable nodes for the returning pods.
func (r *rollback) disableSuccessorAutoscaler(ctx context.Context) error {
	cloud, name := r.attempt.reconciler.Cloud, r.attempt.request.Successor
	pool, err := cloud.GetNodePool(ctx, name)
	if pool == nil || !capacity.HasAutoscaler(pool) {
		return err
	}
	return cloud.SetAutoscaling(ctx, name, nil)
}

// recordEnd stores the outcome, and clears the abort request if there was one.
func (r *rollback) recordEnd(ctx context.Context, result drain.RollbackResult, lostReadyPods bool) error {
	a := r.attempt
	err := a.journal.updateEntry(ctx, func(entry *journal.Entry) {
		entry.SetOutcome(journal.OutcomeRolledBack)
		entry.Autoscaling = nil
		for _, workload := range result.Restored {
			if !slices.Contains(entry.RolledBack, journal.Workload(workload)) {
				entry.RolledBack = append(entry.RolledBack, journal.Workload(workload))
			}
		}
		entry.RollbackCause.LostReadyPods = lostReadyPods
		entry.RollbackCause.Revision = a.cluster.Cache.HashRevision(r.failure.Workload)
		// The drain did not break a workload that fails on the old pool too, so the next attempt takes a new baseline.
		for _, workload := range result.Failing {
			delete(entry.MovedWorkloads, journal.Workload(workload))
		}
	})
	if err != nil || r.failure.Reason != drain.ReasonAborted {
		return err
	}
	return journal.UpdateControls(ctx, a.cluster.API, func(controls *journal.Controls) {
		controls.AbortedPools = slices.DeleteFunc(controls.AbortedPools, func(pool string) bool {
			return pool == a.request.Pool
		})
	})
}

func (r *rollback) formatResult(result drain.RollbackResult, lostReadyPods bool) string {
	formatWorkloads := func(workloads []kubestate.Workload) string {
		names := make([]string, len(workloads))
		for i, workload := range workloads {
			names[i] = workload.String()
		}
		slices.Sort(names)
		return textformat.FormatList(names) + "\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s is kept, and is schedulable again.", r.attempt.request.Pool)
	if r.quarantinesSuccessor {
		fmt.Fprintf(&text, " %s is cordoned; the pods that are healthy on it remain there.", r.attempt.request.Successor)
	}
	text.WriteString("\n")
	if len(result.Restored) > 0 {
		text.WriteString("These workloads lost Ready pods, and are serving again:" + formatWorkloads(result.Restored))
	}
	if len(result.Unhealthy) > 0 {
		text.WriteString("These workloads are STILL below their replica count, even on the old pool:" +
			formatWorkloads(result.Unhealthy))
	}
	if !lostReadyPods {
		return text.String() + "No workload has lost a Ready pod. Correct or revert the config; the next `pulumi up` retries"
	}
	return text.String() + "No update retries until you " + formatRetryRemedy(r.failure.Reason)
}
