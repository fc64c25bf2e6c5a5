package drain

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// workloadState is what the cache cannot show about a workload. Only the worker that has the workload uses it.
type workloadState struct {
	baseline plan.Baseline
	pods     map[types.UID]*podState
	// usedPDBVersions holds, for each PDB, the resource version on which the last evictions were decided. That version may
	// not change, for example if the pod was no longer Ready, so it counts only for resyncPeriod after pdbUsedAt.
	usedPDBVersions            map[string]string
	pdbUsedAt                  time.Time
	evictionCount, maxPodCount int
	// stage and rank are those of its pods when it last had any on a draining node.
	stage plan.Stage
	rank  plan.Rank
	// exclusionBlockedByOthers says that a pod of another workload blocks a node exclusion that this one waits for.
	exclusionBlockedByOthers bool
	surge                    surgeState
	// operatorReplicas is spec.replicas of an operator's resource, as read at replicasReadAt.
	operatorReplicas int
	replicasReadAt   time.Time
}

// podState uses this machine's clock, which may differ from the cluster's.
type podState struct {
	// appearedLater says that the pod appeared after the workload was first observed.
	appearedLater bool
	// ready has had its value since readinessChangedAt.
	ready              bool
	readinessChangedAt time.Time
	// evicted and expectedDetached cover the time until the cache shows a write. expectedDetached is nil once it does.
	evicted             bool
	expectedDetached    *bool
	evictionError       string
	evictionRequestedAt time.Time

	eventsReadAt  time.Time
	attachFailure string
}

func newWorkloadState(observed plan.Observation, baseline plan.Baseline) *workloadState {
	s := &workloadState{
		baseline: baseline, pods: map[types.UID]*podState{}, usedPDBVersions: map[string]string{},
		maxPodCount: baseline.Healthy + baseline.Broken, operatorReplicas: plan.UnknownReplicas, stage: plan.StageRolling,
	}
	for _, pod := range observed.Pods {
		_, since := kubestate.GetReadiness(pod.Object)
		s.pods[pod.UID] = &podState{ready: pod.Ready, readinessChangedAt: since}
	}
	return s
}

func (s *workloadState) recordEviction(pod plan.Pod) {
	s.pods[pod.UID].evicted = true
	s.evictionCount++
}

// applyToObservation adds what the controller has seen and done so far to observed.
func (s *workloadState) applyToObservation(
	observed *plan.Observation, cache *kubestate.Cache, drains activeDrains, now time.Time,
) {
	observed.Baseline = s.baseline
	controlPlaneReachable := true
	for _, d := range drains {
		controlPlaneReachable = controlPlaneReachable && d.job.HoldsLease()
	}
	for i := range observed.Pods {
		pod := &observed.Pods[i]
		if s.pods[pod.UID] == nil {
			s.pods[pod.UID] = &podState{appearedLater: true, ready: pod.Ready, readinessChangedAt: now}
		}
		state := s.pods[pod.UID]
		state.applyToPod(pod, observed.MinReady, now)
		// No pod can report that it is Ready during a control plane outage, so that time does not count against it.
		if !pod.Ready && !controlPlaneReachable {
			state.readinessChangedAt = now
		}
		for j, pdb := range pod.PDBs {
			if s.usedPDBVersions[pdb.Key] == pdb.ResourceVersion && now.Sub(s.pdbUsedAt) < resyncPeriod {
				pod.PDBs[j].DisruptionsAllowed = 0
			}
		}
		for pool, d := range drains {
			if pod.DrainingPool == pool && slices.Contains(d.job.UnschedulablePods, pod.UID) {
				pod.Unschedulable = true
			}
			if !pod.IsDraining() && (state.appearedLater || d.isEarlierReplacement(pod.Object, cache.GetPodPool(pod.Object))) {
				pod.IsReplacement = true
				// A slow start is no failure until the start limit has passed.
				pod.Broken = pod.Broken && (kubestate.IsCrashing(pod.Object, now) ||
					now.Sub(state.readinessChangedAt) > observed.GetStartLimit(pod.Object, d.job.Settings))
			}
		}
	}
	attachedCount := observed.CountPods(func(pod plan.Pod) bool { return !pod.Terminating && !pod.Detached })
	s.maxPodCount = max(s.maxPodCount, observed.Replicas, attachedCount)
	switch {
	case observed.RunsToCompletion: // Its pods are not replaced when they finish.
		observed.Replicas = len(observed.Pods)
	case observed.Replicas == plan.UnknownReplicas && s.operatorReplicas != plan.UnknownReplicas:
		observed.Replicas = min(s.operatorReplicas, s.maxPodCount)
	case observed.Replicas == plan.UnknownReplicas:
		observed.Replicas = s.maxPodCount
	}
	observed.ReturnsToOldNodes = s.evictionCount >= 3*s.maxPodCount+2
}

func (s *podState) applyToPod(pod *plan.Pod, minReady time.Duration, now time.Time) {
	if s.ready != pod.Ready {
		s.ready, s.readinessChangedAt, s.attachFailure = pod.Ready, now, ""
	}
	if s.expectedDetached != nil && *s.expectedDetached == pod.Detached {
		s.expectedDetached = nil
	} else if s.expectedDetached != nil {
		pod.Detached = *s.expectedDetached
	}
	pod.Terminating, pod.EvictionError = pod.Terminating || s.evicted, s.evictionError
	pod.EvictionRequested = now.Sub(s.evictionRequestedAt) < evictionRequestInterval
	pod.WithinMinReady = pod.Ready && minReady > 0 && now.Sub(s.readinessChangedAt) < minReady
}

// getResyncDelay returns how soon the workload may change without an event.
func (s *workloadState) getResyncDelay(observed plan.Observation, now time.Time) time.Duration {
	delay := resyncPeriod
	workloadHasTimer := observed.HasOperator || observed.SurgePause.WaitingFor != "" || s.surge.symptom != ""
	for _, pod := range observed.Pods {
		isStarting := pod.IsReplacement && !pod.Ready
		if pod.WithinMinReady {
			delay = min(delay, s.pods[pod.UID].readinessChangedAt.Add(observed.MinReady).Sub(now))
		} else if workloadHasTimer || isStarting || pod.ReceivesLocalTraffic || pod.EvictionCost.RestartsWork {
			delay = min(delay, time.Second)
		}
	}
	return delay
}

// refreshReplicas reads an operator's resource if pods are missing, since it may have been scaled down or deleted.
func (s *workloadState) refreshReplicas(ctx context.Context, api kube.API, observed plan.Observation) {
	if observed.Replicas != plan.UnknownReplicas || observed.RunsToCompletion || len(observed.Pods) >= s.maxPodCount ||
		time.Since(s.replicasReadAt) < resyncPeriod {
		return
	}
	s.replicasReadAt = time.Now()
	workload := observed.Workload
	controller, err := api.GetUnstructured(ctx, s.baseline.APIVersion, workload.Kind, workload.Namespace, workload.Name)
	if apierrors.IsNotFound(err) {
		s.operatorReplicas = 0
	} else if err == nil {
		s.operatorReplicas = plan.UnknownReplicas
		if replicas, found, _ := unstructured.NestedInt64(controller.Object, "spec", "replicas"); found {
			s.operatorReplicas = int(replicas)
		}
	}
}
