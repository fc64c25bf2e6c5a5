package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// nodeCost counts a node's pods that block, have downtime, restart and surge, in that order of significance.
type nodeCost [4]int

// ListNodesByCost returns the nodes of pool, those whose drain is least disruptive first.
func (o Observer) ListNodesByCost(pool string, settings Settings) []*corev1.Node {
	costs, source := map[string]nodeCost{}, Source{Scope: kubestate.NewPoolScope(pool), Settings: settings}
	for _, workload := range o.Cache.ListWorkloadsIn(source.Scope) {
		observed := o.observeBeforeDrain(workload, source)
		for _, pod := range observed.Pods {
			cost := costs[pod.Node]
			switch stage := observed.GetStage(pod); {
			case !pod.IsDraining() || !pod.IsHealthy():
			case findBlocker(observed, pod) != blocker{} || stage == StageBlockedByPDB:
				cost[0]++
			case stage == StageDowntime:
				cost[1]++
			case stage == StageRolling:
				cost[2]++
			default:
				cost[3]++
			}
			costs[pod.Node] = cost
		}
	}
	nodes := o.Cache.ListNodes(pool)
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		first, second := costs[a.Name], costs[b.Name]
		return cmp.Or(slices.Compare(first[:], second[:]), cmp.Compare(a.Name, b.Name))
	})
	interleaveWorkloads(o.Cache, nodes, costs)
	return nodes
}

// interleaveWorkloads reorders the first nodes, among those of equal cost, so that neighbors share few workloads. A
// batch needs another round for a workload that has more pods in it than its maxSurge.
func interleaveWorkloads(cache *kubestate.Cache, nodes []*corev1.Node, costs map[string]nodeCost) {
	const maxReorderedNodes = 64
	nodes = nodes[:min(len(nodes), maxReorderedNodes)]
	workloads, podCounts := map[string][]kubestate.Workload{}, map[kubestate.Workload]int{}
	for _, node := range nodes {
		for _, pod := range cache.ListPodsOnNode(node) {
			if kubestate.IsMovable(pod) {
				workloads[node.Name] = append(workloads[node.Name], cache.GetWorkload(pod))
			}
		}
	}
	scoreSharing := func(node *corev1.Node) (score int) {
		for _, workload := range workloads[node.Name] {
			score += podCounts[workload] * podCounts[workload]
		}
		return score
	}
	for i := range nodes {
		best := i
		for j := i + 1; j < len(nodes) && costs[nodes[j].Name] == costs[nodes[i].Name]; j++ {
			if scoreSharing(nodes[j]) < scoreSharing(nodes[best]) {
				best = j
			}
		}
		nodes[i], nodes[best] = nodes[best], nodes[i]
		for _, workload := range workloads[nodes[i].Name] {
			podCounts[workload]++
		}
	}
}

// ExplainExcessDisruption names a workload that may not have all its pods on node down at once, or returns "".
func (o Observer) ExplainExcessDisruption(node *corev1.Node, settings Settings) string {
	source := Source{Scope: kubestate.NewNodeScope(kubestate.GetPool(node), node), Settings: settings}
	for _, workload := range o.Cache.ListWorkloadsIn(source.Scope) {
		observed := o.observeBeforeDrain(workload, source)
		pod, _ := observed.FindDrainingPod()
		allowed := observed.countAllowedDisruptions()
		if len(pod.PDBs) > 0 && observed.SerialReason == "" {
			allowed = pod.PDBs[0].DisruptionsAllowed
		} else if len(pod.PDBs) > 0 {
			allowed = min(allowed, pod.PDBs[0].DisruptionsAllowed)
		}
		needed := observed.CountPods(func(other Pod) bool { return other.IsDraining() && other.IsServing() })
		if needed > allowed && !observed.RunsToCompletion && pod.Overrides.Move != kubestate.MoveLeave {
			return fmt.Sprintf("%s has %d pods on %s, and may have %d down at once", workload, needed, node.Name,
				max(0, allowed))
		}
	}
	return ""
}
