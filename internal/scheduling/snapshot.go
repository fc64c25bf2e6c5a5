package scheduling

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// snapshot is the simulated cluster during one attempt to schedule every pod.
type snapshot struct {
	nodes  []*nodeInfo
	counts topologyCounts
	// listDaemonPods returns the pods that a new node gets before any other.
	listDaemonPods func(*corev1.Node) []*podInfo
	options        []ScaleUpOption
	// addedNodes counts the nodes used from each option, by zone.
	addedNodes []map[string]int
}

func (s *snapshot) clone() *snapshot {
	cloned := &snapshot{counts: s.counts.clone(), listDaemonPods: s.listDaemonPods, options: s.options}
	for _, node := range s.nodes {
		cloned.nodes = append(cloned.nodes, node.clone())
	}
	for _, added := range s.addedNodes {
		cloned.addedNodes = append(cloned.addedNodes, maps.Clone(added))
	}
	return cloned
}

// newNodeFromTemplate returns a node that is not part of the snapshot yet.
func (s *snapshot) newNodeFromTemplate(template *corev1.Node) *nodeInfo {
	node := &nodeInfo{
		node: template, hostname: fmt.Sprint("new node ", len(s.nodes)),
		free: newResourceAmounts(template.Status.Allocatable),
	}
	for _, daemonPod := range s.listDaemonPods(template) {
		node.reserveResources(daemonPod)
	}
	return node
}

func (s *snapshot) addNode(optionIndex int, node *nodeInfo) {
	s.nodes = append(s.nodes, node)
	s.addedNodes[optionIndex][kubestate.GetZone(node.node)]++
	for _, daemonPod := range s.listDaemonPods(node.node) {
		s.counts.addPod(daemonPod.constraints, node)
	}
}

func (s *snapshot) bindPod(p *podInfo, node *nodeInfo) {
	node.reserveResources(p)
	s.counts.addPod(p.constraints, node)
}

// listScaleUpNodes returns the nodes that an option could add now, first that of the zone with the fewest added nodes.
func (s *snapshot) listScaleUpNodes(optionIndex int) (nodes []*nodeInfo) {
	option, added, total := s.options[optionIndex], s.addedNodes[optionIndex], 0
	for _, count := range added {
		total += count
	}
	for _, zone := range option.Zones {
		if total < option.MaxNodes && added[kubestate.GetZone(zone.Template)] < zone.MaxNodes {
			nodes = append(nodes, s.newNodeFromTemplate(zone.Template))
		}
	}
	slices.SortStableFunc(nodes, func(a, b *nodeInfo) int {
		return added[kubestate.GetZone(a.node)] - added[kubestate.GetZone(b.node)]
	})
	return nodes
}

// listMinDomainCounts returns, for each spread constraint of p, the lowest pod count of any domain.
func (s *snapshot) listMinDomainCounts(p *podInfo) []int {
	minCounts := make([]int, len(p.constraints.spreads))
	for i, spread := range p.constraints.spreads {
		minCounts[i] = s.counts.getMinDomainCount(spread, s.nodes)
	}
	return minCounts
}

// schedulePod binds p to the first node from startIndex on that fits it, or else to a new node.
func (s *snapshot) schedulePod(p *podInfo, startIndex int) bool {
	minCounts := s.listMinDomainCounts(p)
	fitsNode := func(node *nodeInfo) bool {
		_, insufficient := node.findInsufficientResource(p)
		return !insufficient && !node.unschedulable && node.findPortConflict(p) == 0 &&
			s.counts.explainViolation(p.constraints, node, minCounts) == "" && p.canRunOnNode(node.node)
	}
	for i := range s.nodes {
		if node := s.nodes[(startIndex+i)%len(s.nodes)]; fitsNode(node) {
			s.bindPod(p, node)
			return true
		}
	}
	for optionIndex := range s.options {
		for _, node := range s.listScaleUpNodes(optionIndex) {
			if fitsNode(node) {
				s.addNode(optionIndex, node)
				s.bindPod(p, node)
				return true
			}
		}
	}
	return false
}

// schedulePods returns the pods that fit on no node. It repeats, since binding one pod can satisfy another's affinity.
func (s *snapshot) schedulePods(pods []*podInfo, getStartIndex func() int) []*podInfo {
	dependsOnOthers := func(p *podInfo) bool { return len(p.constraints.affinities)+len(p.constraints.spreads) > 0 }
	for pending := slices.Clone(pods); ; {
		previousCount := len(pending)
		pending = slices.DeleteFunc(pending, func(p *podInfo) bool { return s.schedulePod(p, getStartIndex()) })
		if len(pending) == previousCount || !slices.ContainsFunc(pending, dependsOnOthers) {
			return pending
		}
	}
}

// listCandidateNodes returns the schedulable nodes, and each template that is not in use. A template's free is nil.
func (s *snapshot) listCandidateNodes() []*nodeInfo {
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(node *nodeInfo) bool { return node.unschedulable })
	for _, option := range s.options {
		for _, zone := range option.Zones {
			if !slices.ContainsFunc(s.nodes, func(node *nodeInfo) bool { return node.node == zone.Template }) {
				nodes = append(nodes, &nodeInfo{node: zone.Template})
			}
		}
	}
	return nodes
}

// hasNoCandidateNode reports whether p is unschedulable in any order of pods.
func (s *snapshot) hasNoCandidateNode(p *podInfo) bool {
	return !slices.ContainsFunc(s.listCandidateNodes(), func(node *nodeInfo) bool { return p.canRunOnNode(node.node) })
}

// explainUnschedulable returns the reason of the node that passed the most filters for p.
func (s *snapshot) explainUnschedulable(p *podInfo) string {
	reason, bestScore, minCounts := "no other node is schedulable", 0, s.listMinDomainCounts(p)
	recordReason := func(score int, format string, args ...any) {
		if score > bestScore {
			reason, bestScore = fmt.Sprintf(format, args...), score
		}
	}
	nodes := s.listCandidateNodes()
	for optionIndex := range s.options {
		nodes = append(nodes, s.listScaleUpNodes(optionIndex)...)
	}
	for _, node := range nodes {
		switch request, insufficient := node.findInsufficientResource(p); {
		case !p.canRunOnNode(node.node):
			recordReason(1, "%s", p.explainNodeMismatch(node.node))
		case node.free == nil:
			if request, insufficient = s.newNodeFromTemplate(node.node).findInsufficientResource(p); !insufficient {
				request = p.requests[min(1, len(p.requests)-1)]
			}
			fallthrough
		case insufficient:
			recordReason(2, "insufficient capacity for its pods, which each request %s, even at the pools' maximum size",
				request)
		case node.findPortConflict(p) != 0:
			recordReason(3, "its host port %d is in use on every node that has capacity", node.findPortConflict(p))
		default:
			recordReason(4, "%s", s.counts.explainViolation(p.constraints, node, minCounts))
		}
	}
	return reason
}
