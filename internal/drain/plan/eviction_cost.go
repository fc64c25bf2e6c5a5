package plan

import (
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/kubestate"
)

const safeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// EvictionCost is what evicting a pod would cost, besides a restart.
type EvictionCost struct {
	// UnsafeReason says why the pod is not evicted without force, if it is not.
	UnsafeReason string
	// RestartsWork says that its Job would start its work again.
	RestartsWork bool
}

// getEvictionCost takes the number of draining pods of pod's workload.
func getEvictionCost(cache *kubestate.Cache, pod *corev1.Pod, drainingCount int, now time.Time) EvictionCost {
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case kubestate.IsCrashing(pod, now):
	case kubestate.GetPodOwner(pod).Kind == kubestate.KindPod:
		return EvictionCost{UnsafeReason: "has no controller to recreate it"}
	case pod.Annotations[safeToEvictAnnotation] == "false":
		return EvictionCost{UnsafeReason: `is marked safe-to-evict: "false"`}
	case owner == nil || !kubestate.RunsToCompletion(pod):
	case owner.Kind != kubestate.KindJob || owner.APIVersion != batchv1.SchemeGroupVersion.String():
		return EvictionCost{UnsafeReason: "would lose its work"}
	default:
		if job, ok := cache.Jobs.Get(pod.Namespace, owner.Name); !ok || failsOnEviction(job, pod, drainingCount) {
			return EvictionCost{UnsafeReason: "would fail its Job"}
		}
		return EvictionCost{RestartsWork: true}
	}
	return EvictionCost{}
}

// signalExitCodes are those of a container that ends on SIGKILL or on SIGTERM.
var signalExitCodes = []int32{137, 143}

// failsOnEviction reports whether job, or pod's index in it, could fail permanently after evictionCount evictions.
func failsOnEviction(job *batchv1.Job, pod *corev1.Pod, evictionCount int) bool {
	switch findEvictionAction(job.Spec.PodFailurePolicy) {
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return true
	case batchv1.PodFailurePolicyActionIgnore:
		return false
	case batchv1.PodFailurePolicyActionCount:
	}
	// The annotation is absent unless the Job has a backoffLimitPerIndex.
	failureCount, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil && failureCount >= int(*limit) {
		return true
	}
	return int(job.Status.Failed)+evictionCount > int(ptr.Deref(job.Spec.BackoffLimit, 6))
}

// findEvictionAction returns the action of the first rule that an eviction matches. The exit code is not known in
// advance, so a rule on exit codes counts unless its action is Ignore.
func findEvictionAction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	isDisruption := func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Type == corev1.DisruptionTarget && pattern.Status == corev1.ConditionTrue
	}
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		matchesCode := func(code int32) bool {
			isInclusive := rule.OnExitCodes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
			return slices.Contains(rule.OnExitCodes.Values, code) == isInclusive
		}
		countsSignal := rule.OnExitCodes != nil && slices.ContainsFunc(signalExitCodes, matchesCode) &&
			rule.Action != batchv1.PodFailurePolicyActionIgnore
		if countsSignal || slices.ContainsFunc(rule.OnPodConditions, isDisruption) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
