package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// Failure is the error of a drain that ended because a replacement does not run.
type Failure struct {
	Workload kubestate.Workload
	Pod      string
	// Pool is where the pod is. It is empty if the pod has no node.
	Pool string
	// Reason is short, such as CrashLoopBackOff. Detail is Kubernetes' message, which could quote anything and so is
	// never stored.
	Reason, Detail string
}

// ReasonAborted is the Reason of a Failure that has no workload, because a user requested the rollback. It is stored.
const ReasonAborted = "aborted"

func (f *Failure) Error() string {
	if f.Reason == ReasonAborted {
		return "the drain was aborted with `kubectl poolshift abort`"
	}
	text := fmt.Sprintf("%s does not run on %s: pod %s: %s", f.Workload, cmp.Or(f.Pool, "any remaining node"), f.Pod,
		f.Reason)
	if f.Detail != "" {
		text += ": " + f.Detail
	}
	return text
}

const reasonCrashLoop = "CrashLoopBackOff"

// persistentReasons are those of a container that the kubelet is backing off from. ErrImagePull is omitted, since
// ImagePullBackOff follows it immediately unless the next pull succeeds.
var persistentReasons = []string{
	reasonCrashLoop, "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError",
	"CreateContainerError", "RunContainerError",
}

// findContainerFailure returns the reason why one of pod's containers cannot run, or "".
func findContainerFailure(pod *corev1.Pod) (reason, detail string) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		// A new node that pulls many images at once throttles itself.
		if waiting == nil || !slices.Contains(persistentReasons, waiting.Reason) ||
			strings.Contains(waiting.Message, "pull QPS exceeded") {
			continue
		}
		if crash := status.LastTerminationState.Terminated; crash != nil && waiting.Reason == reasonCrashLoop {
			return waiting.Reason,
				fmt.Sprintf("container %s last exited with code %d (%s)", status.Name, crash.ExitCode, crash.Reason)
		}
		return waiting.Reason, waiting.Message
	}
	return "", ""
}

// failureDetector decides whether a workload's replacements have failed.
type failureDetector struct {
	cluster  *Cluster
	settings plan.Settings
	// crashExpected says that a crash loop may be caused by another workload's downtime.
	crashExpected bool
	now           time.Time
}

// findFailure returns the failure of a replacement, if more of the workload's pods fail than did before the drain.
func (f failureDetector) findFailure(ctx context.Context, observed plan.Observation, state *workloadState) *Failure {
	var failure *Failure
	failingCount := 0
	for _, pod := range observed.Pods {
		var found *Failure
		if pod.IsReplacement && !pod.Ready && !pod.Terminating {
			found = f.diagnosePod(ctx, pod, state.pods[pod.UID], observed.GetStartLimit(pod.Object, f.settings))
		}
		if found != nil && (found.Reason != reasonCrashLoop || !f.crashExpected) {
			failure = cmp.Or(failure, found)
		}
		if found != nil || pod.IsFailed() {
			failingCount++
		}
	}
	if failure == nil || failingCount <= observed.Baseline.Broken {
		return nil
	}
	failure.Workload = observed.Workload
	return failure
}

// diagnosePod returns why an unready pod is not going to be Ready, or nil if it still may.
func (f failureDetector) diagnosePod(
	ctx context.Context, pod plan.Pod, state *podState, startLimit time.Duration,
) *Failure {
	failure := &Failure{Pod: pod.Name, Pool: f.cluster.Cache.GetPodPool(pod.Object)}
	if failure.Reason, failure.Detail = findContainerFailure(pod.Object); failure.Reason != "" {
		return failure
	}
	unreadyFor := f.now.Sub(state.readinessChangedAt)
	if unreadyFor > startLimit && !pod.IsWaitingForAffinity() {
		failure.Reason = fmt.Sprintf("not Ready after %s, which is drain.startTimeout plus the time of its probes",
			startLimit)
		failure.Detail = kubestate.GetUnschedulableMessage(pod.Object)
		if event := fetchLastWarning(ctx, f.cluster.API, pod.Object); event != nil && failure.Detail == "" {
			failure.Detail = event.Message
		}
		return failure
	}
	// Only an Event reports that a disk cannot be attached.
	mayBeAttaching := len(pod.Object.Spec.Volumes) > 0 && failure.Pool != "" &&
		pod.Object.Status.Phase == corev1.PodPending
	if mayBeAttaching && unreadyFor >= controllerLag && f.now.Sub(state.eventsReadAt) >= resyncPeriod {
		state.eventsReadAt = f.now
		if event := fetchLastWarning(ctx, f.cluster.API, pod.Object); event != nil && isPermanentAttachFailure(event) {
			state.attachFailure = event.Message
		}
	}
	if state.attachFailure == "" {
		return nil
	}
	failure.Reason, failure.Detail = reasonFailedAttach, state.attachFailure
	return failure
}

const reasonFailedAttach = "FailedAttachVolume"

// isPermanentAttachFailure distinguishes Compute Engine's rejection of a disk from the usual wait for its detach.
func isPermanentAttachFailure(event *corev1.Event) bool {
	isRejected := strings.Contains(event.Message, "InvalidArgument") ||
		strings.Contains(event.Message, "cannot be used by")
	isInUse := strings.Contains(event.Message, "already being used") || strings.Contains(event.Message, "RESOURCE_IN_USE")
	return event.Reason == reasonFailedAttach && isRejected && !isInUse
}

// fetchLastWarning returns the newest warning about pod, or nil if there is none or it cannot be read.
func fetchLastWarning(ctx context.Context, api kube.API, pod *corev1.Pod) (last *corev1.Event) {
	selector := fields.Set{
		"metadata.namespace": pod.Namespace, "involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning,
	}
	items, _, _ := api.List(ctx, kube.Events, metav1.ListOptions{FieldSelector: selector.String()})
	for _, item := range items {
		if event := item.(*corev1.Event); last == nil || last.LastTimestamp.Before(&event.LastTimestamp) {
			last = event
		}
	}
	return last
}
