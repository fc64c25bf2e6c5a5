package drain

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

const (
	// controllerLag is how long controllers and quotas may trail the pods, and so how long a symptom must last.
	controllerLag = 2 * time.Second
	// rejectionBackoff is the wait before another attempt for a workload whose new pods the API server rejects.
	rejectionBackoff = 30 * time.Second

	waitQuota = "free ResourceQuota in its namespace"
)

// surgeState detects that a workload's surge has stalled, although its strategy allows one. Its pods are then evicted
// before their replacements start. None of these causes counts against the new pool.
type surgeState struct {
	// noSurgeReason is final for the run.
	noSurgeReason string
	// symptom is a possible noSurgeReason that has been observed since symptomSince.
	symptom      string
	symptomSince time.Time
	// pause applies until pauseEnd.
	pause    plan.SurgePause
	pauseEnd time.Time
	// quotaRejections counts the consecutive attempts that a quota rejected while the drain used none of it elsewhere.
	quotaRejections int
	leasesReadAt    time.Time
}

// hasPersisted records symptom, and reports whether every observation for controllerLag has had it.
func (s *surgeState) hasPersisted(symptom string, now time.Time) bool {
	if symptom != s.symptom {
		s.symptom, s.symptomSince = symptom, now
	}
	return symptom != "" && now.Sub(s.symptomSince) >= controllerLag
}

// applyToObservation sets NoSurgeReason and SurgePause of observed if its surge cannot continue.
func (s *surgeState) applyToObservation(
	ctx context.Context, cluster *Cluster, observed *plan.Observation, now time.Time,
) {
	if old, ok := observed.FindDrainingPod(); ok && s.noSurgeReason == "" && observed.CanSurge(old) &&
		!now.Before(s.pauseEnd) {
		s.pause = plan.SurgePause{}
		if observed.CountPods(plan.Pod.IsSurplus) == 0 {
			s.checkQuota(cluster.Cache, observed.Workload, old, now)
		} else {
			s.checkReplacements(ctx, cluster, *observed, now)
		}
	}
	observed.NoSurgeReason, observed.SurgePause = cmp.Or(observed.NoSurgeReason, s.noSurgeReason), s.pause
}

func (s *surgeState) checkQuota(cache *kubestate.Cache, workload kubestate.Workload, old plan.Pod, now time.Time) {
	reason := plan.ExplainFullQuota(cache, old.Object)
	if reason != "" {
		s.pause = plan.SurgePause{WaitingFor: waitQuota}
		if willOthersFreeQuota(cache, workload) {
			reason = ""
		}
	}
	if s.hasPersisted(reason, now) {
		s.noSurgeReason = reason
	}
}

func (s *surgeState) checkReplacements(
	ctx context.Context, cluster *Cluster, observed plan.Observation, now time.Time,
) {
	if observed.CountMissingPods() < 0 {
		s.quotaRejections = 0
	}
	lacksReplacement := observed.CountMissingPods() >= 0 &&
		observed.CountPods(plan.Pod.IsStarting)+observed.CountPods(plan.Pod.IsTerminating) == 0
	var symptom, createError string
	for _, pod := range observed.Pods {
		set, hasSet := cluster.Cache.GetReplicaSet(pod.Object)
		switch message := kubestate.GetUnschedulableMessage(pod.Object); {
		case pod.IsSurplus() && hasSet && lacksReplacement:
			createError = cmp.Or(createError, getCreateError(set))
		case !pod.IsReplacement || !pod.IsStarting():
		case strings.Contains(message, "anti-affinity") && !strings.Contains(message, "Insufficient"):
			if keys := plan.ListSelfAntiAffinityKeys(pod.Object); len(keys) > 0 {
				symptom = plan.FormatAntiAffinityReason(keys[0])
			}
		case hasFailedReadinessProbes(pod.Object, now) && now.Sub(s.leasesReadAt) >= resyncPeriod:
			s.leasesReadAt, s.noSurgeReason = now, explainHeldLease(ctx, cluster.API, observed)
		}
	}
	switch {
	case createError != "" && s.hasPersisted("rejected", now):
		s.recordCreateError(cluster.Cache, observed.Workload, createError, now)
	case createError == "" && s.hasPersisted(symptom, now):
		s.noSurgeReason = symptom
	}
}

// recordCreateError pauses the surge, which reattaches the detached pods. An eviction helps only against a quota: after
// any other rejection the pod would not be replaced at all.
func (s *surgeState) recordCreateError(
	cache *kubestate.Cache, workload kubestate.Workload, message string, now time.Time,
) {
	s.symptom = ""
	if !strings.Contains(message, "exceeded quota") {
		s.pause = plan.SurgePause{WaitingFor: "the API server to accept its new pods: " + message, Blocks: true}
		s.pauseEnd = now.Add(rejectionBackoff)
		return
	}
	s.pause, s.pauseEnd = plan.SurgePause{WaitingFor: waitQuota}, now.Add(controllerLag)
	if !willOthersFreeQuota(cache, workload) {
		s.quotaRejections++
	}
	if s.quotaRejections >= 2 {
		s.noSurgeReason = "a ResourceQuota does not allow another pod"
	}
}

// willOthersFreeQuota reports whether workload's namespace has a terminating pod, or another workload's detached pod.
func willOthersFreeQuota(cache *kubestate.Cache, workload kubestate.Workload) bool {
	pods := cache.Pods.ListIndexed(kubestate.ByNamespace, workload.Namespace)
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		if pod.DeletionTimestamp != nil {
			return time.Since(pod.DeletionTimestamp.Time) < kubestate.StuckThreshold
		}
		if !kubestate.IsDetached(pod) {
			return false
		}
		set, ok := cache.GetReplicaSet(pod)
		return ok && getCreateError(set) == "" && cache.GetWorkload(pod) != workload
	})
}

// getCreateError returns the API server's reason for not creating set's missing pods, or "".
func getCreateError(set *appsv1.ReplicaSet) string {
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Reason == "FailedCreate" &&
			set.Status.Replicas < ptr.Deref(set.Spec.Replicas, 1) {
			return condition.Message
		}
	}
	return ""
}

// hasFailedReadinessProbes reports whether an unready pod's containers have run for three readiness probes.
func hasFailedReadinessProbes(pod *corev1.Pod, now time.Time) bool {
	timeout := resyncPeriod
	for _, container := range pod.Spec.Containers {
		if probe := container.ReadinessProbe; probe != nil {
			timeout = max(timeout, time.Duration(probe.InitialDelaySeconds+3*probe.PeriodSeconds)*time.Second)
		}
	}
	isStarting := func(status corev1.ContainerStatus) bool {
		running := status.State.Running
		return running == nil || !ptr.Deref(status.Started, true) || now.Sub(running.StartedAt.Time) < timeout
	}
	return len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, isStarting)
}

// explainHeldLease returns a reason if a detached pod holds a Lease. Leader election names a holder after its pod.
func explainHeldLease(ctx context.Context, api kube.API, observed plan.Observation) string {
	selector := fields.OneTermEqualSelector("metadata.namespace", observed.Workload.Namespace).String()
	leases, _, _ := api.List(ctx, kube.Leases, metav1.ListOptions{FieldSelector: selector}) // The next resync retries.
	for _, item := range leases {
		lease := item.(*coordinationv1.Lease)
		if slices.ContainsFunc(observed.Pods, func(pod plan.Pod) bool {
			return pod.IsSurplus() && strings.HasPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), pod.Name)
		}) {
			return "its new pod is not Ready while the old one holds the Lease " + lease.Name
		}
	}
	return ""
}
