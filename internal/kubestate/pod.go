package kubestate

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
)

const (
	// brokenThreshold is how long a pod can be unready before it counts as broken and not as slow.
	brokenThreshold = 5 * time.Minute
	// StuckThreshold is how long after its grace period a terminating pod counts as held by a finalizer.
	StuckThreshold = time.Minute
)

var failureReasons = []string{
	"CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "InvalidImageName", "CreateContainerConfigError",
	"CreateContainerError", "RunContainerError",
}

// IsFinished reports whether pod has succeeded or failed.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsNodeBound reports whether pod exists only for its node: a DaemonSet pod or a static pod.
func IsNodeBound(pod *corev1.Pod) bool {
	if _, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; isMirror {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == KindDaemonSet || owner.Kind == "Node")
}

// IsMovable reports whether pod has to move to another node before its own is deleted.
func IsMovable(pod *corev1.Pod) bool {
	return !IsFinished(pod) && !IsNodeBound(pod) && pod.DeletionTimestamp == nil
}

// RunsToCompletion reports whether pod is meant to exit, as that of a Job is.
func RunsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// GetReadiness returns whether pod is Ready, and the time of the last transition.
func GetReadiness(pod *corev1.Pod) (ready bool, since time.Time) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	return false, pod.CreationTimestamp.Time
}

// IsReady reports whether pod is Ready.
func IsReady(pod *corev1.Pod) bool {
	ready, _ := GetReadiness(pod)
	return ready
}

// IsServing reports whether pod is Ready and not terminating.
func IsServing(pod *corev1.Pod) bool { return IsReady(pod) && pod.DeletionTimestamp == nil }

// IsHeldByFinalizer reports whether pod has stopped running and only a finalizer keeps it. The kubelet sets a pod's
// grace period to zero once it has stopped its containers.
func IsHeldByFinalizer(pod *corev1.Pod, now time.Time) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	return ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0 || now.Sub(pod.DeletionTimestamp.Time) > StuckThreshold
}

// IsCrashing reports whether pod is unready because a container fails or cannot be started.
func IsCrashing(pod *corev1.Pod, now time.Time) bool {
	isFailing := func(status corev1.ContainerStatus) bool {
		if status.State.Waiting != nil && slices.Contains(failureReasons, status.State.Waiting.Reason) {
			return true
		}
		crash := status.LastTerminationState.Terminated
		return crash != nil && crash.ExitCode != 0 && now.Sub(crash.FinishedAt.Time) < brokenThreshold
	}
	return !IsReady(pod) && (slices.ContainsFunc(pod.Status.ContainerStatuses, isFailing) ||
		slices.ContainsFunc(pod.Status.InitContainerStatuses, isFailing))
}

// IsBroken reports whether pod is unready and not just starting.
func IsBroken(pod *corev1.Pod, now time.Time) bool {
	ready, since := GetReadiness(pod)
	isOverdue := !ready && now.Sub(since) > brokenThreshold
	return isOverdue || IsCrashing(pod, now)
}

// ToleratesCordon reports whether pod can be scheduled on a cordoned node.
func ToleratesCordon(pod *corev1.Pod) bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return corehelper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, cordon, false)
}

// GetUnschedulableMessage returns the scheduler's message if it has found no node for pod, and otherwise "".
func GetUnschedulableMessage(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}

// ListVolumeClaims returns the PersistentVolumeClaims that pod mounts.
func (c *Cache) ListVolumeClaims(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim) {
	for _, volume := range pod.Spec.Volumes {
		if claim, ok := c.VolumeClaims.Get(pod.Namespace, volume.PersistentVolumeClaim.ClaimName); ok {
			claims = append(claims, claim)
		}
	}
	return claims
}
