package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// buildPodStatus returns the status of pod in the current stage, with the reasons and messages of a real kubelet.
func (l *podLifecycle) buildPodStatus(pod *corev1.Pod, now time.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.StartTime, status.InitContainerStatuses, status.ContainerStatuses = new(toAPITime(l.boundAt)), nil, nil
	if l.stage != stageCreating {
		status.PodIP, status.PodIPs = l.podIP, []corev1.PodIP{{IP: l.podIP}}
	}
	started := l.stage >= stageStarting
	initialized := started || len(pod.Spec.InitContainers) == 0
	for i, container := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, l.buildInitStatus(container, i == 0))
	}
	var unreadyNames []string
	for _, container := range pod.Spec.Containers {
		containerStatus := newWaitingStatus(container, "PodInitializing", "")
		if started {
			containerStatus = l.buildStartedStatus(pod, container)
		} else if initialized {
			containerStatus = l.buildWaitingStatus(container, "ContainerCreating")
		}
		if !containerStatus.Ready {
			unreadyNames = append(unreadyNames, container.Name)
		}
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus)
	}
	status.Phase = computePodPhase(status.ContainerStatuses, started)

	var reason, message string
	if !initialized {
		reason = "ContainersNotInitialized"
	}
	setCondition(&status, corev1.PodInitialized, reason, "", now)
	switch {
	case status.Phase == corev1.PodSucceeded:
		reason = "PodCompleted"
	case status.Phase == corev1.PodFailed:
		reason = "PodFailed"
	case len(unreadyNames) > 0:
		reason, message = "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unreadyNames)
	}
	setCondition(&status, corev1.ContainersReady, reason, message, now)
	if reason == "" && hasUnmetReadinessGate(pod) {
		reason = "ReadinessGatesNotReady"
	}
	setCondition(&status, corev1.PodReady, reason, message, now)
	return status
}

// buildInitStatus returns the status of an init container. Init containers complete instantly. Before stageStarting,
// the first one reports the reason why the pod is waiting.
func (l *podLifecycle) buildInitStatus(container corev1.Container, isFirst bool) corev1.ContainerStatus {
	if l.stage < stageStarting && isFirst {
		return l.buildWaitingStatus(container, "PodInitializing")
	}
	if l.stage < stageStarting {
		return newWaitingStatus(container, "PodInitializing", "")
	}
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: true}
	if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
		status.Started, status.State.Running = new(true), &corev1.ContainerStateRunning{StartedAt: toAPITime(l.boundAt)}
	} else {
		status.Started, status.State.Terminated = new(false), newTerminatedState(0, l.boundAt, l.boundAt)
	}
	return status
}

// buildWaitingStatus returns the status of a container that has not been started. Its reason is defaultReason unless
// the current stage is a failure.
func (l *podLifecycle) buildWaitingStatus(container corev1.Container, defaultReason string) corev1.ContainerStatus {
	pullMessage := fmt.Sprintf("failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: "+
		"failed to authorize: failed to fetch oauth token: unexpected status: 403 Forbidden", container.Image)
	switch l.stage {
	case stageConfigError:
		return newWaitingStatus(container, "CreateContainerConfigError", l.configErr.Error())
	case stagePullFailed:
		return newWaitingStatus(container, "ErrImagePull", pullMessage)
	case stagePullBackOff:
		return newWaitingStatus(container, "ImagePullBackOff",
			fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", container.Image, pullMessage))
	}
	return newWaitingStatus(container, defaultReason, "")
}

func (l *podLifecycle) buildStartedStatus(pod *corev1.Pod, container corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Started: new(false), RestartCount: l.restartCount,
	}
	if l.restartCount > 0 {
		status.LastTerminationState.Terminated = newTerminatedState(1, l.lastStartedAt, l.lastFinishedAt)
	}
	imageCrashed := l.stage > stageStarting && strings.Contains(container.Image, CrashImage)
	if imageCrashed {
		status.RestartCount, status.LastTerminationState.Terminated = 5, newTerminatedState(1, l.startedAt, l.startedAt)
	}
	switch crashed := imageCrashed || l.stage == stageCrashed; {
	case crashed && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		status.RestartCount = 0
		status.State, status.LastTerminationState = status.LastTerminationState, corev1.ContainerState{}
	case crashed:
		backOff := min(10*time.Second<<min(status.RestartCount-1, 5), 5*time.Minute)
		status.State.Waiting = &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff",
			Message: fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)",
				backOff, container.Name, pod.Name, pod.Namespace, pod.UID),
		}
	case l.stage > stageStarting && strings.Contains(container.Image, FinishImage):
		status.State.Terminated = newTerminatedState(0, l.startedAt, l.stageStartedAt)
	default:
		status.Ready = l.stage == stageRunning
		status.Started = new(status.Ready || container.StartupProbe == nil)
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: toAPITime(l.startedAt)}
	}
	return status
}

func newWaitingStatus(container corev1.Container, reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Started: new(false),
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}
}

func newTerminatedState(exitCode int32, startedAt, finishedAt time.Time) *corev1.ContainerStateTerminated {
	state := &corev1.ContainerStateTerminated{
		ExitCode: exitCode, Reason: "Completed", StartedAt: toAPITime(startedAt), FinishedAt: toAPITime(finishedAt),
	}
	if exitCode != 0 {
		state.Reason = "Error"
	}
	return state
}

func computePodPhase(containers []corev1.ContainerStatus, started bool) corev1.PodPhase {
	isNotTerminated := func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }
	hasFailed := func(c corev1.ContainerStatus) bool { return c.State.Terminated.ExitCode != 0 }
	switch {
	case !started:
		return corev1.PodPending
	case slices.ContainsFunc(containers, isNotTerminated):
		return corev1.PodRunning
	case slices.ContainsFunc(containers, hasFailed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func hasUnmetReadinessGate(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	})
}

// setCondition sets a condition to True if reason is empty, and otherwise to False.
func setCondition(
	status *corev1.PodStatus, conditionType corev1.PodConditionType, reason, message string, now time.Time,
) {
	condition := corev1.PodCondition{
		Type:               conditionType,
		Status:             corev1.ConditionTrue,
		Reason:             reason,
		Message:            message,
		LastTransitionTime: toAPITime(now),
	}
	if reason != "" {
		condition.Status = corev1.ConditionFalse
	}
	index := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
	if index < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if status.Conditions[index].Status == condition.Status {
		condition.LastTransitionTime = status.Conditions[index].LastTransitionTime
	}
	status.Conditions[index] = condition
}

// toAPITime truncates t to seconds, as the API server does, so that a written status equals the one that is read back.
func toAPITime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
