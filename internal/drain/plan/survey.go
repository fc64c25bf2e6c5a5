package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Effect is what draining some nodes would do to a workload. The plugin prints its values.
type Effect string

// The effects, the most severe first.
const (
	// EffectBlocks blocks the drain unless something changes.
	EffectBlocks Effect = "blocks"
	// EffectDowntime has no pod for a while.
	EffectDowntime Effect = "down"
	// EffectAwaited is given time to finish its work.
	EffectAwaited Effect = "awaited"
	// EffectRestarts keeps serving, with fewer pods for a while.
	EffectRestarts Effect = "restarts"
	// EffectSurges loses no Ready pod.
	EffectSurges Effect = "overlaps"
	// EffectBroken is not serving before the drain, and is moved without waiting.
	EffectBroken Effect = "broken"
)

var effectsBySeverity = []Effect{
	EffectBlocks, EffectDowntime, EffectAwaited, EffectRestarts, EffectSurges, EffectBroken,
}

// Finding is the predicted effect on one workload.
type Finding struct {
	Workload string `json:"workload"`
	Pods     int    `json:"pods"`
	Effect   Effect `json:"effect"`
	Cause    string `json:"cause,omitempty"`
	Remedy   string `json:"remedy,omitempty"`
}

// FormatCause returns the cause, and the remedy if there is one.
func (f Finding) FormatCause() string {
	if f.Remedy == "" {
		return f.Cause
	}
	return f.Cause + ". Remedy: " + f.Remedy
}

// Survey predicts what draining some nodes would do.
type Survey struct {
	Nodes, Pods int
	// Findings are sorted by severity.
	Findings []Finding
}

// FormatFindings returns a line for each finding that has effect.
func (s Survey) FormatFindings(effect Effect) (lines []string) {
	for _, finding := range s.Findings {
		if finding.Effect == effect {
			lines = append(lines, finding.Workload+": "+finding.FormatCause())
		}
	}
	return lines
}

// SurveyScope predicts what draining scope would do. If refine is not nil, it may first amend the observations.
func (o Observer) SurveyScope(scope kubestate.Scope, settings Settings, refine func([]Observation)) Survey {
	survey := Survey{Nodes: len(o.Cache.ListNodesIn(scope)), Findings: []Finding{}}
	for _, pod := range o.Cache.ListPodsIn(scope) {
		if kubestate.IsMovable(pod) {
			survey.Pods++
		}
	}
	var observations []Observation
	for _, workload := range o.Cache.ListWorkloadsIn(scope) {
		observed := o.observeBeforeDrain(workload, Source{Scope: scope, Settings: settings})
		if old, ok := observed.FindDrainingPod(); ok && observed.NoSurgeReason == "" &&
			observed.CountPods(Pod.IsSurplus) == 0 {
			observed.NoSurgeReason = cmp.Or(
				ExplainFullQuota(o.Cache, old.Object), ExplainOccupiedDomains(o.Cache, observed, old.Object))
		}
		observations = append(observations, observed)
	}
	if refine != nil {
		refine(observations)
	}
	for _, observed := range observations {
		finding := predictEffect(observed, scope.NodeNames == nil)
		finding.Workload, finding.Pods = observed.Workload.String(), observed.CountPods(Pod.IsDraining)
		survey.Findings = append(survey.Findings, finding)
	}
	slices.SortStableFunc(survey.Findings, func(a, b Finding) int {
		return slices.Index(effectsBySeverity, a.Effect) - slices.Index(effectsBySeverity, b.Effect)
	})
	return survey
}

func newFinding(effect Effect, remedy, causeFormat string, args ...any) Finding {
	return Finding{Effect: effect, Cause: fmt.Sprintf(causeFormat, args...), Remedy: remedy}
}

func predictEffect(observed Observation, isWholePool bool) Finding {
	pod, _ := observed.FindDrainingPod()
	pod.Settings.RefuseDowntime = false // The caller rejects the drain, and lists what would be down.
	kind, found, stage := observed.Workload.Kind, findBlocker(observed, pod), observed.GetStage(pod)
	isDrainingDeadNode := func(other Pod) bool { return other.IsDraining() && other.OnDeadNode }
	switch {
	case kind == kubestate.KindStatefulSet && slices.ContainsFunc(observed.Pods, isDrainingDeadNode):
		return newFinding(EffectRestarts, "", "a pod is on a dead node, which is deleted first")
	case !pod.IsHealthy():
		return newFinding(EffectBroken, "", "its pods are not serving")
	case pod.Overrides.Move == kubestate.MoveLeave:
		return newFinding(EffectDowntime, "remove the annotation",
			"its pods are deleted with their nodes, as %s is leave", kubestate.MoveAnnotation)
	case observed.RunsToCompletion && kind != kubestate.KindPod && found != blocker{}:
		return newFinding(EffectAwaited, found.remedy, "for %s (%s)", found.waitingFor, pod.Name)
	case found != blocker{}:
		return newFinding(EffectBlocks, found.remedy, "it would wait for %s (%s)", found.waitingFor, pod.Name)
	case pod.Object.Spec.NodeSelector[kubestate.GKEPoolLabel] != "" && isWholePool:
		return newFinding(EffectBlocks, "select a label that the next pool has too, such as poolshift.io/pool",
			"it selects the pool by name")
	case stage == StageBlockedByPDB:
		cause := "it would wait for " + formatPDBWait(observed.Pods[slices.IndexFunc(observed.Pods, Pod.isBlockedByPDB)])
		if observed.MayMoveItself {
			cause += ", unless an operator moves its pods"
		}
		return newFinding(EffectBlocks, "relax the PodDisruptionBudget, or add a replica", "%s", cause)
	case pod.EvictionCost.RestartsWork && !pod.IsForced():
		return newFinding(EffectAwaited, "", "for half of drain.timeout; then its pods are evicted, and restart their work")
	case pod.ToleratesCordon && kind != kubestate.KindPod:
		return newFinding(EffectBlocks, remedyRemoveToleration,
			"its pods tolerate a cordon, so their replacements may be scheduled on the old nodes again")
	case stage == StageSurge:
		return newFinding(EffectSurges, "", "each new pod starts first")
	}
	return predictEvictionEffect(observed, pod, stage)
}

// predictEvictionEffect is predictEffect for a workload whose pods stop before their replacements start.
func predictEvictionEffect(observed Observation, pod Pod, stage Stage) Finding {
	reason := observed.explainNoSurge(pod)
	switch {
	case observed.Workload.Kind == kubestate.KindPod:
		return newFinding(EffectDowntime, "give it a controller", "it has no controller, so it will not be recreated")
	case observed.RunsToCompletion:
		return newFinding(EffectRestarts, "", "its pods are stopped, and lose their work")
	case stage == StageDowntime && observed.Dependency.Description != "":
		return newFinding(EffectDowntime, remedyAddReplica,
			"it has one replica and %s; it serves %s, so it moves last and alone", reason, observed.Dependency.Description)
	case stage == StageDowntime && observed.SerialReason == "":
		return newFinding(EffectDowntime, remedyAddReplica+", or allow it to surge", "it has one replica and %s", reason)
	case stage == StageDowntime:
		return newFinding(EffectDowntime, remedyAddReplica+" if it can have one, or choose the time with rotation.window",
			"it has one replica and %s", reason)
	case observed.SerialReason != "":
		return newFinding(EffectRestarts, "", "one pod at a time, as %s", observed.SerialReason)
	}
	return newFinding(EffectRestarts, "", "old pods stop first, within its disruption limit, as %s", reason)
}
