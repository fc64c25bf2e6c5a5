// Package scheduling simulates the Kubernetes scheduler on a kubestate.Cache, to find out whether the pods on some
// nodes would fit elsewhere. It makes no API call.
package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Request is the input of Simulate.
type Request struct {
	// Draining holds the nodes whose pods must be scheduled elsewhere.
	Draining kubestate.Scope
	// CordonedPools accept no pods.
	CordonedPools  []string
	ScaleUpOptions []ScaleUpOption
}

// ScaleUpOption describes the nodes that a pool could add.
type ScaleUpOption struct {
	Zones []ZoneScaleUp
	// MaxNodes limits the nodes added over all zones.
	MaxNodes int
}

// ZoneScaleUp describes the nodes that a pool could add in one zone.
type ZoneScaleUp struct {
	Template *corev1.Node
	// PlannedNodes are added whether or not a pod needs them.
	MaxNodes, PlannedNodes int
}

// Result is the outcome of Simulate.
type Result struct {
	// Unschedulable has a line "workload: reason" for each workload with a pod that fits on no node.
	Unschedulable     []string
	UnschedulablePods []types.UID
	// AddedNodes counts the nodes used from each ScaleUpOption, by zone.
	AddedNodes []map[string]int
}

// Simulate schedules the draining pods on the remaining nodes and on new ones. It models all scheduler filters except
// the limits on attached volumes. The real scheduler may pack worse, so this can miss a problem; PDBs still hold then.
func Simulate(cache *kubestate.Cache, request Request) Result {
	var pods []*podInfo
	for _, pod := range cache.ListPodsIn(request.Draining) {
		// A pod that an interrupted run left detached already has its replacement.
		if kubestate.IsMovable(pod) && !kubestate.IsDetached(pod) && cache.GetWorkload(pod).Kind != kubestate.KindPod &&
			!kubestate.IsBroken(pod, time.Now()) {
			pods = append(pods, newPodInfo(cache, pod))
		}
	}
	return packPods(pods, newSnapshot(cache, pods, request))
}

// newSnapshot returns the cluster without the draining nodes, and fills in the constraints of pending.
func newSnapshot(cache *kubestate.Cache, pending []*podInfo, request Request) *snapshot {
	s := &snapshot{counts: newTopologyCounts(), options: request.ScaleUpOptions}
	boundPods, nodes := map[*podInfo]*nodeInfo{}, cache.Nodes.List()
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		// A node that a drain cordons is no topology domain: see nodeops.Marker.UnblockSpread.
		if request.Draining.Contains(node) || slices.Contains(request.CordonedPools, kubestate.GetPool(node)) ||
			node.Annotations[kubestate.CordonedAnnotation] != "" {
			continue
		}
		info := &nodeInfo{
			node: node, hostname: node.Name, free: newResourceAmounts(node.Status.Allocatable),
			unschedulable: !kubestate.IsNodeReady(node) || node.Spec.Unschedulable,
		}
		s.nodes = append(s.nodes, info)
		for _, pod := range cache.ListPodsOnNode(node) {
			if !kubestate.IsFinished(pod) && pod.DeletionTimestamp == nil {
				boundPods[newPodInfo(cache, pod)] = info
			}
		}
	}
	daemonPods := listDaemonPods(cache, request.Draining)
	s.listDaemonPods = func(node *corev1.Node) []*podInfo {
		return slices.DeleteFunc(slices.Clone(daemonPods), func(p *podInfo) bool {
			set, ok := cache.DaemonSets.Get(p.workload.Namespace, p.workload.Name)
			return ok && !ShouldRunOnNode(set, node)
		})
	}

	allPods := slices.AppendSeq(slices.Concat(pending, daemonPods), maps.Keys(boundPods))
	groups := newPodGroupIndex(cache)
	for _, p := range allPods {
		p.constraints = groups.parseConstraints(p.pod)
	}
	for _, p := range allPods {
		p.constraints.memberships = groups.listMemberships(p.pod)
		if node := boundPods[p]; node != nil {
			s.bindPod(p, node)
		}
	}
	for i, option := range request.ScaleUpOptions {
		s.addedNodes = append(s.addedNodes, map[string]int{})
		for _, zone := range option.Zones {
			for range zone.PlannedNodes {
				s.addNode(i, s.newNodeFromTemplate(zone.Template))
			}
		}
	}
	return s
}

// listDaemonPods returns one pod of each DaemonSet in scope, and the static pods of its first node.
func listDaemonPods(cache *kubestate.Cache, scope kubestate.Scope) (pods []*podInfo) {
	seen := map[kubestate.Workload]bool{}
	for i, node := range cache.ListNodesIn(scope) {
		for _, pod := range cache.ListPodsOnNode(node) {
			workload, isFirst := kubestate.GetPodOwner(pod), i == 0
			if workload.Kind == kubestate.KindDaemonSet {
				isFirst = !seen[workload]
			}
			if isFirst && kubestate.IsNodeBound(pod) {
				seen[workload], pods = true, append(pods, newPodInfo(cache, pod))
			}
		}
	}
	return pods
}
