package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// NodeChange is a change to the labels and taints of a pool's nodes, which GKE applies while they run.
type NodeChange struct {
	RemovedLabels              []string
	SetLabels                  map[string]string
	RemovedTaints, AddedTaints []corev1.Taint
}

// applyToCopy returns a changed copy of node.
func (c NodeChange) applyToCopy(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	for _, key := range c.RemovedLabels {
		delete(node.Labels, key)
	}
	maps.Copy(node.Labels, c.SetLabels)
	node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.ContainsFunc(c.RemovedTaints, func(removed corev1.Taint) bool { return removed.MatchTaint(&taint) })
	}), c.AddedTaints...)
	return node
}

// SimulateNodeChanges returns a line "workload: reason" for each workload on pool whose pods could not be scheduled
// again after the changes, on pool or elsewhere. changes are by pool, and include those of other pools in the update.
func SimulateNodeChanges(
	cache *kubestate.Cache, pool string, changes map[string]NodeChange, options []ScaleUpOption,
) []string {
	var displaced []*podInfo
	daemonSetReasons := map[string]string{}
	for _, node := range cache.ListNodes(pool) {
		changed := changes[pool].applyToCopy(node)
		for _, pod := range cache.ListPodsOnNode(node) {
			switch workload := cache.GetWorkload(pod); {
			case workload.Kind == kubestate.KindDaemonSet:
				if !matchesNodeAffinity(pod.Spec, changed) {
					daemonSetReasons[workload.String()] = "its pods would be deleted from these nodes immediately"
				}
			case kubestate.IsMovable(pod) && workload.Kind != kubestate.KindPod:
				if p := newPodInfo(cache, pod); p.canRunOnNode(node) && !p.canRunOnNode(changed) {
					p.displacementReason = p.explainNodeMismatch(changed)
					displaced = append(displaced, p)
				}
			}
		}
	}
	others := newSnapshot(cache, displaced, Request{Draining: kubestate.NewPoolScope(pool), ScaleUpOptions: options})
	for _, info := range others.nodes {
		if change, ok := changes[kubestate.GetPool(info.node)]; ok {
			info.node = change.applyToCopy(info.node)
		}
	}
	return append(packPods(displaced, others).Unschedulable, formatReasons(daemonSetReasons)...)
}
