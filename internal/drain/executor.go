package drain

import (
	"context"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// executor applies one Decision to one workload.
type executor struct {
	cluster  *Cluster
	drains   activeDrains
	observed plan.Observation
	state    *workloadState
}

// applyDecision returns false if it stopped for a reason that no event will follow, so that the caller must retry.
func (e executor) applyDecision(decision plan.Decision) bool {
	e.state.exclusionBlockedByOthers = false
	for _, pod := range decision.ListMovingPods() {
		d := e.drains[pod.DrainingPool]
		if !d.job.HoldsLease() || d.job.IsPaused() {
			return false
		}
		// The drain enqueues the workload once its baseline is stored, or it is no longer deferred.
		if !e.observed.RunsToCompletion && !d.tracker.ensureBaselineStored(e.observed.Workload, e.state.baseline) {
			return true
		}
		if pod.IsHealthy() && !pod.Detached && !d.tracker.tryStartMove(e.observed, pod) {
			return true
		}
	}
	for _, action := range []struct {
		pods  []plan.Pod
		apply func(context.Context, plan.Pod) error
	}{
		{decision.Reattach, e.reattachPod}, {decision.Evict, e.evictAfterPDBSync}, {decision.Delete, e.deletePod},
		{decision.Detach, e.detachPod}, {decision.RequestEviction, e.requestEviction}, {decision.ExcludeNode, e.excludeNode},
	} {
		for _, pod := range action.pods {
			d := e.drains[pod.DrainingPool]
			err := d.runMutation(func() error { return action.apply(d.ctx, pod) })
			if apierrors.IsNotFound(err) {
				e.state.pods[pod.UID].evicted = true
			} else if err != nil {
				d.recordError(fmt.Errorf("moving %s/%s: %w", e.observed.Workload.Namespace, pod.Name, err))
				return false
			}
		}
	}
	return true
}

// pdbSyncTimeout bounds the wait for a PDB's status, so that it stays below the delay that it avoids.
const pdbSyncTimeout = 200 * time.Millisecond

// evictAfterPDBSync first lets the disruption controller catch up with the workload's pods. An eviction also writes the
// PDB's status, and after a conflict on that the API server sleeps for half a second.
func (e executor) evictAfterPDBSync(ctx context.Context, pod plan.Pod) error {
	if !pod.Ready || len(pod.PDBs) != 1 {
		return e.evictPod(ctx, pod)
	}
	pdb := pod.PDBs[0]
	servingCount := e.observed.CountPods(func(other plan.Pod) bool {
		return other.IsServing() && !e.state.pods[other.UID].evicted
	})
	// The API server enforces the PDB, so the eviction proceeds after a timeout.
	_ = wait.PollUntilContextTimeout(ctx, pdbSyncTimeout/50, pdbSyncTimeout, true, func(context.Context) (bool, error) {
		current, exists := e.cluster.Cache.PDBs.GetByKey(pdb.Key)
		if !exists {
			return true, nil
		}
		pdb.ResourceVersion = current.ResourceVersion
		return pdb.ResourceVersion != e.state.usedPDBVersions[pdb.Key] && len(current.Status.DisruptedPods) == 0 &&
			int(current.Status.CurrentHealthy) >= servingCount, nil
	})
	pod.PDBs = []plan.PDB{pdb}
	return e.evictPod(ctx, pod)
}

func (e executor) evictPod(ctx context.Context, pod plan.Pod) error {
	err := e.cluster.API.Evict(ctx, pod.Object.Namespace, pod.Name, pod.UID)
	switch {
	case err == nil:
		e.state.recordEviction(pod)
		if pod.Ready && len(pod.PDBs) > 0 {
			e.state.usedPDBVersions[pod.PDBs[0].Key], e.state.pdbUsedAt = pod.PDBs[0].ResourceVersion, time.Now()
		}
	// Only a denial by its PDB allows a broken pod to be deleted.
	case pod.Ready || apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) || len(pod.PDBs) > 1:
		e.state.pods[pod.UID].evictionError = err.Error()
	}
	return err
}

// evictionRequestInterval is the time between evictions that a PDB is known to deny.
const evictionRequestInterval = 30 * time.Second

func (e executor) requestEviction(ctx context.Context, pod plan.Pod) error {
	e.state.pods[pod.UID].evictionRequestedAt = time.Now()
	_ = e.evictPod(ctx, pod) // A denial is expected.
	e.state.pods[pod.UID].evictionError = ""
	return nil
}

func (e executor) excludeNode(ctx context.Context, pod plan.Pod) error {
	cache := e.cluster.Cache
	node, ok := cache.Nodes.Get("", pod.Node)
	if !ok {
		return nil
	}
	blocker, err := e.cluster.Excluder.ExcludeNode(ctx, node, pod.Settings.Force)
	if blocker.Pod != nil && cache.GetWorkload(blocker.Pod) != cache.GetWorkload(pod.Object) {
		e.state.exclusionBlockedByOthers = true
	}
	return err
}

// deletePod deletes pod only if it has not changed since it was observed to be broken.
func (e executor) deletePod(ctx context.Context, pod plan.Pod) error {
	err := e.cluster.API.Delete(ctx, kube.Pods, pod.Object)
	if err == nil {
		e.state.recordEviction(pod)
	}
	return err
}

func (e executor) detachPod(ctx context.Context, pod plan.Pod) error {
	err := e.cluster.Detacher.detachPod(ctx, pod.Object)
	switch {
	case err == nil:
		e.state.pods[pod.UID].expectedDetached = new(true)
	case isDeniedByAdmission(err):
		e.state.surge.noSurgeReason = formatAdmissionReason(err)
	case apierrors.IsForbidden(err):
		// A missing permission can be granted, so it does not justify downtime.
		pause := plan.SurgePause{WaitingFor: "permission to patch its pods: " + err.Error(), Blocks: true}
		e.state.surge.pause, e.state.surge.pauseEnd = pause, time.Now().Add(rejectionBackoff)
	}
	return err
}

func (e executor) reattachPod(ctx context.Context, pod plan.Pod) error {
	if pod.Object.Annotations[kubestate.DetachedAnnotation] == "" {
		return nil // The cache does not show the detachment yet, and its event will follow.
	}
	err := e.cluster.Detacher.reattachPod(ctx, pod.Object)
	if err == nil {
		e.state.pods[pod.UID].expectedDetached = new(false)
	}
	return err
}
