package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// UnknownReplicas is Observation.Replicas for a controller that the cache does not hold.
const UnknownReplicas = -1

// Observation is the state of one workload, and the only input of Decide.
type Observation struct {
	Workload kubestate.Workload
	Pods     []Pod
	// Replicas is the desired number of pods.
	Replicas int
	Baseline Baseline
	// APIVersion is set if the controller is not in the apps group.
	APIVersion string
	// RunsToCompletion says that its pods are meant to exit, so that the drain waits for no replacement.
	RunsToCompletion bool
	// HasOperator says that an operator manages it.
	HasOperator bool
	// MayMoveItself says that some controller may react to a cordon, or to an eviction that its PDB denies.
	MayMoveItself bool
	Dependency    StartupDependency
	// SerialReason says why its pods must move one at a time, if they must.
	SerialReason string
	// ReturnsToOldNodes says that its replacements are repeatedly scheduled on the draining nodes.
	ReturnsToOldNodes bool

	// NoSurgeReason says why a replacement cannot start before the old pod has stopped, if it cannot.
	NoSurgeReason string
	// MaxSurge is how many extra pods the workload allows in its own rollouts.
	MaxSurge   int
	SurgePause SurgePause

	MinReady time.Duration
	// ProgressDeadline is the workload's own progressDeadlineSeconds, unless that is the default.
	ProgressDeadline time.Duration
}

// SurgePause is set while a surge cannot continue, but may later.
type SurgePause struct {
	WaitingFor string
	// Blocks says that the drain itself cannot end the pause.
	Blocks bool
}

// CountPods counts the pods for which matches is true.
func (o Observation) CountPods(matches func(Pod) bool) int { return countMatches(o.Pods, matches) }

func countMatches(pods []Pod, matches func(Pod) bool) (count int) {
	for _, pod := range pods {
		if matches(pod) {
			count++
		}
	}
	return count
}

// FindDrainingPod returns a pod that represents those on draining nodes: a healthy one, if there is any.
func (o Observation) FindDrainingPod() (Pod, bool) {
	i := slices.IndexFunc(o.Pods, func(pod Pod) bool { return pod.IsDraining() && pod.IsHealthy() })
	if i < 0 {
		i = slices.IndexFunc(o.Pods, Pod.IsDraining)
	}
	if i < 0 {
		return Pod{}, false
	}
	return o.Pods[i], true
}

// CanSurge reports whether pod's replacement can start before pod stops.
func (o Observation) CanSurge(pod Pod) bool { return o.explainNoSurge(pod) == "" }

func (o Observation) explainNoSurge(pod Pod) string {
	switch {
	case o.NoSurgeReason != "":
		return o.NoSurgeReason
	case pod.NoSpareCapacity:
		return "there is no capacity for an extra pod"
	case pod.Overrides.Move == kubestate.MoveEvict:
		return kubestate.MoveAnnotation + " is evict"
	case pod.Settings.NoSurge && pod.Overrides.Move != kubestate.MoveSurge:
		return "drain.surge is false"
	case len(pod.PDBs) > 1, len(pod.PDBs) == 1 && pod.PDBs[0].ForbidsDisruption:
		return formatPDBNames(pod) + " would deny the old pod's eviction"
	}
	return ""
}

// GetStage returns the stage in which pod is moved.
func (o Observation) GetStage(pod Pod) Stage {
	isSingleReplica := !o.RunsToCompletion && o.Replicas <= 1
	switch {
	case o.CanSurge(pod):
		return StageSurge
	case slices.ContainsFunc(o.Pods, Pod.isBlockedByPDB):
		return StageBlockedByPDB
	case o.Workload.Kind == kubestate.KindPod || isSingleReplica:
		return StageDowntime
	}
	return StageRolling
}

// GetRank returns when pod is moved, relative to other workloads.
func (o Observation) GetRank(pod Pod) Rank {
	if o.Dependency.Description != "" && o.GetStage(pod) == StageDowntime {
		return Rank{pod.Overrides.Order, o.Workload}
	}
	return Rank{Order: pod.Overrides.Order}
}

// getMaxUnavailable is how many pods of a workload without a PDB may be down at once.
func (o Observation) getMaxUnavailable() int {
	if o.SerialReason != "" {
		return 1
	}
	return max(1, o.Replicas/4)
}

// countAllowedDisruptions is how many more available pods may be evicted under getMaxUnavailable.
func (o Observation) countAllowedDisruptions() int {
	available := o.CountPods(Pod.IsAvailable)
	brokenBeforeDrain := min(o.Baseline.Broken, o.CountPods(Pod.IsFailed))
	allowed := o.getMaxUnavailable() - (o.Replicas - brokenBeforeDrain - available)
	if o.Replicas > 1 {
		allowed = min(allowed, available-1)
	}
	if o.SerialReason != "" {
		allowed = min(allowed, 1-o.CountPods(Pod.IsTerminating))
	}
	return allowed
}

// CountMissingPods is how many more pods must be available for the workload to meet its baseline at its current replica
// count. It is negative while there are more than needed.
func (o Observation) CountMissingPods() int {
	if o.RunsToCompletion {
		return 0
	}
	target := max(min(o.Baseline.Healthy, o.Replicas), o.Replicas-o.Baseline.Broken)
	return target - o.CountPods(Pod.IsAvailable)
}

// MeasureBaseline returns the baseline that the workload's current pods give.
func (o Observation) MeasureBaseline() Baseline {
	return Baseline{Healthy: o.CountPods(Pod.IsHealthy), Broken: o.CountPods(Pod.IsFailed), APIVersion: o.APIVersion}
}

// GetStartLimit is how long the replacement pod may be unready. Its probes start only once its image is pulled and its
// volumes are attached, so their time is added to the start timeout.
func (o Observation) GetStartLimit(pod *corev1.Pod, settings Settings) time.Duration {
	return max(settings.GetStartTimeout()+SumProbeTimeouts(pod), o.ProgressDeadline)
}

// SumProbeTimeouts is how long pod's probes allow it to become Ready. Init containers start one after another.
func SumProbeTimeouts(pod *corev1.Pod) time.Duration {
	sumSeconds := func(container corev1.Container) (seconds int32) {
		if probe := container.StartupProbe; probe != nil {
			seconds += probe.InitialDelaySeconds + probe.FailureThreshold*probe.PeriodSeconds
		}
		if probe := container.ReadinessProbe; probe != nil {
			seconds += probe.InitialDelaySeconds + probe.SuccessThreshold*probe.PeriodSeconds
		}
		return seconds
	}
	var initSeconds, longestSeconds int32
	for _, container := range pod.Spec.InitContainers {
		initSeconds += sumSeconds(container)
	}
	for _, container := range pod.Spec.Containers {
		longestSeconds = max(longestSeconds, sumSeconds(container))
	}
	return time.Duration(initSeconds+longestSeconds) * time.Second
}
