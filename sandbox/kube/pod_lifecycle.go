package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These substrings of an image name select the behavior of a simulated container.
const (
	// CrashImage makes the container report CrashLoopBackOff and never become Ready.
	CrashImage = "crash"
	// FinishImage makes the container exit with code 0 at the time when it would otherwise become Ready.
	FinishImage = "finish"
)

// StartAnnotation overrides the start duration of a pod, with a value such as "30s".
const StartAnnotation = "sandbox.poolshift.io/start"

// LeaseAnnotation names a Lease that a pod must hold before it becomes Ready, as with leader election.
const LeaseAnnotation = "sandbox.poolshift.io/lease"

// CrashDelay is how long a pod is Ready before PodFaults.CrashLater crashes it.
const CrashDelay = 5 * time.Second

// PodFaults are the faults that affect the pods on one node.
type PodFaults struct {
	// NeverStart makes image pulls fail.
	NeverStart bool
	// CrashLater crashes a pod after it has been Ready for CrashDelay.
	CrashLater bool
	// KubeletStopped makes all pods on the node not Ready, and prevents their termination from completing.
	KubeletStopped bool
	// Workload limits NeverStart and CrashLater to one workload. If it is empty, they affect all pods except those of
	// DaemonSets.
	Workload string
}

// filterForPod returns f if it affects the pod of lifecycle, and otherwise no faults.
func (f PodFaults) filterForPod(lifecycle *podLifecycle) PodFaults {
	isAffected := !lifecycle.isDaemonSetPod
	if f.Workload != "" {
		isAffected = slices.Contains(lifecycle.workloadNames, f.Workload)
	}
	if !isAffected {
		return PodFaults{}
	}
	return f
}

// podStage is a state of podLifecycle. The order is significant: stages are compared with < and >.
type podStage int

const (
	stageCreating podStage = iota
	stageConfigError
	stagePullFailed
	stagePullBackOff
	// In stageStarting and all later stages, the containers have been started.
	stageStarting
	stageRunning
	stageCrashed
)

// podLifecycle is the state machine of one pod's containers.
type podLifecycle struct {
	// workloadNames are the values that PodFaults.Workload can match: the pod's name, its app labels and its workload's
	// name. They are read once, because a pod can lose its owner reference later.
	workloadNames  []string
	isDaemonSetPod bool
	podIP          string
	// createDuration is the duration of stageCreating.
	createDuration time.Duration
	// readinessDelay is the duration of stageStarting, in which the containers run but are not Ready.
	readinessDelay time.Duration
	configErr      error

	waitingForLease bool
	volumesAttached bool
	// reportedAttachFailure is the message of the last FailedAttachVolume event.
	reportedAttachFailure string

	stage                         podStage
	stageStartedAt                time.Time
	boundAt, startedAt, stopsAt   time.Time
	restartCount                  int32
	lastStartedAt, lastFinishedAt time.Time
}

func newPodLifecycle(pod *corev1.Pod, startDuration time.Duration, podIP string) *podLifecycle {
	now := time.Now()
	l := &podLifecycle{podIP: podIP, stageStartedAt: now, boundAt: now}
	l.workloadNames = []string{pod.Name, pod.Labels["app"], pod.Labels["app.kubernetes.io/name"], pod.Labels["k8s-app"]}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		l.isDaemonSetPod = owner.Kind == "DaemonSet"
		templateHash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		l.workloadNames = append(l.workloadNames, strings.TrimSuffix(owner.Name, "-"+templateHash))
	}
	if value, isSet := pod.Annotations[StartAnnotation]; isSet {
		var err error
		if startDuration, err = time.ParseDuration(value); err != nil || startDuration < 0 {
			l.stage = stageConfigError
			l.configErr = fmt.Errorf("annotation %s must be a non-negative duration such as 30s, got %q",
				StartAnnotation, value)
		}
	}
	l.createDuration, l.readinessDelay = startDuration/2, startDuration/2
	for _, container := range pod.Spec.Containers {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe} {
			if probe != nil {
				l.readinessDelay = max(l.readinessDelay, time.Duration(probe.InitialDelaySeconds)*time.Second)
			}
		}
	}
	return l
}

// advanceStages makes every transition that is due at now. It returns the time of the next transition, or the zero time
// if none is scheduled.
func (l *podLifecycle) advanceStages(now time.Time, faults PodFaults) time.Time {
	for {
		nextStage, dueAt := l.getNextTransition(now, faults)
		if dueAt.IsZero() || dueAt.After(now) {
			return dueAt
		}
		l.enterStage(nextStage, dueAt, now)
	}
}

// getNextTransition returns the next stage and the time at which it begins, which is zero if there is no next stage.
func (l *podLifecycle) getNextTransition(now time.Time, faults PodFaults) (podStage, time.Time) {
	hasPullFailed := l.stage == stagePullFailed || l.stage == stagePullBackOff
	switch {
	case l.stage == stageCreating && faults.NeverStart:
		return stagePullFailed, l.stageStartedAt.Add(l.createDuration)
	case l.stage == stageCreating:
		return stageStarting, l.stageStartedAt.Add(l.createDuration)
	case hasPullFailed && !faults.NeverStart:
		return stageStarting, now
	case l.stage == stagePullFailed:
		return stagePullBackOff, l.stageStartedAt.Add(l.createDuration)
	case l.stage == stageStarting && !l.waitingForLease:
		return stageRunning, l.stageStartedAt.Add(l.readinessDelay)
	case l.stage == stageRunning && faults.CrashLater:
		return stageCrashed, l.stageStartedAt.Add(CrashDelay)
	case l.stage == stageCrashed && !faults.CrashLater:
		return stageStarting, now
	}
	return l.stage, time.Time{}
}

func (l *podLifecycle) enterStage(stage podStage, startsAt, now time.Time) {
	switch stage {
	case stageStarting:
		if l.stage == stageCrashed {
			l.restartCount++
		}
		l.startedAt = startsAt
	case stageRunning:
		// The sync can be late on a loaded machine. Measure CrashDelay from now, so that the pod is reported Ready
		// before it crashes.
		startsAt = now
	case stageCrashed:
		// A kubelet restarts a container once without delay, and backs off after that.
		l.restartCount++
		l.lastStartedAt, l.lastFinishedAt = l.startedAt, startsAt
	}
	l.stage, l.stageStartedAt = stage, startsAt
}
