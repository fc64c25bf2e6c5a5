package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/textformat"
)

// RollbackOptions describe a rollback from pools on which pods have failed.
type RollbackOptions struct {
	// Pool is the old pool, to which the pods return.
	Pool           string
	Settings       plan.Settings
	MovedWorkloads plan.Baselines
	// CordonedPools are cordoned so that replacements are scheduled on the old pool.
	CordonedPools []string
	// StartedAt is when the drain began. An older pod was not moved by it.
	StartedAt time.Time

	// CordonPool cordons another pool, on which a recreated pod has failed.
	CordonPool func(ctx context.Context, pool string) error
	// AddCapacity is called while a pod is unschedulable.
	AddCapacity    func(context.Context) error
	ReportProgress func(Progress)
}

// RollbackResult is how a rollback ended.
type RollbackResult struct {
	// Restored were below their baselines, and meet them again.
	Restored []kubestate.Workload
	// Unhealthy are still below their baselines, and Failing are those of them whose pods fail on the old pool too.
	Unhealthy, Failing []kubestate.Workload
}

const rollbackPollInterval = 500 * time.Millisecond

// rollbackState is the state of one workload in a rollback.
type rollbackState int

const (
	rollbackDone rollbackState = iota
	rollbackRecovering
	// rollbackSoaking has Ready pods on a cordoned pool, which may still fail.
	rollbackSoaking
	rollbackFailsOnOldPool
)

var rollbackWaits = map[rollbackState]string{rollbackRecovering: "to serve again", rollbackSoaking: "to remain Ready"}

// RollBackPods deletes each moved pod on the cordoned pools that is not Ready, and waits until its workload serves
// again. A Ready pod is kept, and watched until it has been Ready for the soak.
func RollBackPods(ctx context.Context, cluster *Cluster, options RollbackOptions) (RollbackResult, error) {
	start, wasUnhealthy := time.Now(), map[kubestate.Workload]bool{}
	for {
		var result RollbackResult
		var waits []string
		needsCapacity := false
		for workload, baseline := range options.MovedWorkloads {
			observed := cluster.Observer.ObserveWithBaseline(workload, baseline)
			cluster.Outages.recordObservation(observed, time.Now())
			state, err := rollBackWorkload(ctx, cluster, observed, &options, time.Since(start))
			if err != nil {
				return result, err
			}
			needsCapacity = needsCapacity || slices.ContainsFunc(observed.Pods, plan.Pod.IsUnscheduled)
			if observed.CountMissingPods() > 0 {
				wasUnhealthy[workload] = true
				result.Unhealthy = append(result.Unhealthy, workload)
			} else if wasUnhealthy[workload] {
				result.Restored = append(result.Restored, workload)
			}
			if state == rollbackFailsOnOldPool {
				result.Failing = append(result.Failing, workload)
			} else if state != rollbackDone {
				waits = append(waits, fmt.Sprintf("rolling back: waiting for %s %s", workload, rollbackWaits[state]))
			}
		}
		if len(waits) == 0 {
			return result, nil
		}
		if needsCapacity {
			if err := options.AddCapacity(ctx); err != nil {
				return result, err
			}
		}
		slices.Sort(waits)
		options.ReportProgress(Progress{Status: textformat.JoinTruncated(waits, 1, "")})
		select {
		case <-time.After(rollbackPollInterval):
		case <-ctx.Done():
			return result, fmt.Errorf("%w:%s", context.Cause(ctx), textformat.FormatList(waits))
		}
	}
}

// rollBackWorkload may add to options.CordonedPools. elapsed is the time since the rollback began.
func rollBackWorkload(
	ctx context.Context, cluster *Cluster, observed plan.Observation, options *RollbackOptions, elapsed time.Duration,
) (rollbackState, error) {
	state, failingCount := rollbackDone, 0
	startLimit, soak := options.Settings.GetStartTimeout(), options.Settings.GetSoak()
	for _, pod := range observed.Pods {
		startLimit = max(startLimit, observed.GetStartLimit(pod.Object, options.Settings))
		_, readySince := kubestate.GetReadiness(pod.Object)
		pool, isReplacement := cluster.Cache.GetPodPool(pod.Object), isCreatedSince(pod.Object, options.StartedAt)
		failureReason, _ := findContainerFailure(pod.Object)
		isOnCordonedPool := isReplacement && slices.Contains(options.CordonedPools, pool)
		isWithinSoak := time.Since(readySince) < soak && elapsed < soak
		var err error
		switch {
		case pod.Terminating:
		case pod.Node == "":
			err = cluster.Marker.UnblockSpread(ctx, pod.Object)
		case isOnCordonedPool && !pod.Ready:
			state, err = rollbackRecovering, deleteUnreadyPod(ctx, cluster.API, pod.Object)
		case isOnCordonedPool && state == rollbackDone && isWithinSoak:
			state = rollbackSoaking
		case failureReason != "" && pool != options.Pool && isReplacement && observed.Baseline.Broken == 0:
			state, options.CordonedPools = rollbackRecovering, append(options.CordonedPools, pool)
			err = options.CordonPool(ctx, pool)
		case failureReason != "":
			failingCount++
		}
		if err != nil {
			return state, err
		}
	}
	switch {
	case elapsed > startLimit+soak:
		return rollbackDone, nil
	case state == rollbackRecovering || observed.CountMissingPods() <= 0:
		return state, nil
	case failingCount > observed.Baseline.Broken:
		return rollbackFailsOnOldPool, nil
	}
	return rollbackRecovering, nil
}

// deleteUnreadyPod has the cached resource version as a precondition, so a pod that has just become Ready is kept.
func deleteUnreadyPod(ctx context.Context, api kube.API, pod *corev1.Pod) error {
	err := api.Delete(ctx, kube.Pods, pod)
	if err != nil && !kube.IsTransient(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}
