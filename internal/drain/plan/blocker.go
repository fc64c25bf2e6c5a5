package plan

import (
	"slices"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// blocker keeps a pod from moving until a person acts. The zero value means that there is none.
type blocker struct{ waitingFor, remedy string }

const (
	remedyAddReplica       = "add a replica"
	remedyRemoveToleration = "remove their toleration of node.kubernetes.io/unschedulable"
)

func findBlocker(observed Observation, pod Pod) blocker {
	const toleratesCordon = "its replacements to be scheduled off the old nodes: they tolerate the cordon"
	causesDowntime := observed.GetStage(pod) == StageDowntime
	switch {
	case pod.Overrides.ParseError != "":
		return blocker{"an annotation to be corrected: " + pod.Overrides.ParseError, "correct the annotation"}
	case pod.Overrides.Move == kubestate.MoveWait:
		return blocker{"the pod to exit, as " + kubestate.MoveAnnotation + " is wait", "let it exit, or move it yourself"}
	case observed.ReturnsToOldNodes && len(pod.PDBs) > 0:
		violation := ", and deleting them with the nodes would violate " + formatPDBNames(pod)
		return blocker{toleratesCordon + violation, remedyRemoveToleration}
	case observed.ReturnsToOldNodes:
		return blocker{toleratesCordon + " (drain.force deletes them with the nodes)", remedyRemoveToleration}
	case pod.EvictionCost.UnsafeReason != "" && !pod.IsForced():
		return blocker{
			"a pod that " + pod.EvictionCost.UnsafeReason + " to exit, or for drain.force",
			"let it exit, or set " + kubestate.MoveAnnotation + " to evict",
		}
	case !pod.Ready:
		return blocker{}
	case len(pod.PDBs) > 1:
		return blocker{
			"all but one of " + formatPDBNames(pod) + " to stop selecting it: Kubernetes evicts no pod that has two",
			"remove one PodDisruptionBudget",
		}
	case causesDowntime && observed.Dependency.RejectsOwnPods && pod.Overrides.Move != kubestate.MoveEvict:
		return blocker{
			"a second replica: it serves " + observed.Dependency.Description +
				", which would reject its replacement while it is down",
			remedyAddReplica,
		}
	case causesDowntime && pod.Settings.RefuseDowntime:
		return blocker{"a second replica, as drain.downtime is refuse and " + observed.explainNoSurge(pod), remedyAddReplica}
	}
	// A StatefulSet creates no pod while a lower ordinal is down, and the other pods may be needed for a quorum.
	if i := slices.IndexFunc(observed.Pods, Pod.IsFailed); i >= 0 && observed.Workload.Kind == kubestate.KindStatefulSet {
		return blocker{"its pod " + observed.Pods[i].Name + " to be Ready", "fix that pod"}
	}
	return blocker{}
}
