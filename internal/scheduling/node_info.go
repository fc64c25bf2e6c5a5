package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nodeInfo is a node in the simulation, which may not exist yet, with its free resources.
type nodeInfo struct {
	node *corev1.Node
	// hostname replaces the hostname label, which all nodes made from one template share.
	hostname string
	// unschedulable says that it accepts no pod, although it still counts as a topology domain.
	unschedulable bool
	free          resourceAmounts
	hostPorts     []corev1.ContainerPort
}

func (n *nodeInfo) clone() *nodeInfo {
	return &nodeInfo{n.node, n.hostname, n.unschedulable, maps.Clone(n.free), slices.Clip(n.hostPorts)}
}

func (n *nodeInfo) reserveResources(p *podInfo) {
	for _, request := range p.requests {
		n.free[request.name] -= request.value
	}
	n.hostPorts = append(n.hostPorts, p.hostPorts...)
}

func (n *nodeInfo) getDomain(group *podGroup) (groupDomain, bool) {
	if group.topologyKey == corev1.LabelHostname {
		return groupDomain{group, n.hostname}, true
	}
	value, ok := n.node.Labels[group.topologyKey]
	return groupDomain{group, value}, ok
}

// findInsufficientResource returns the first request of p that exceeds the node's free resources.
func (n *nodeInfo) findInsufficientResource(p *podInfo) (resourceRequest, bool) {
	for _, request := range p.requests {
		if request.value > n.free[request.name] {
			return request, true
		}
	}
	return resourceRequest{}, false
}

// findPortConflict returns a host port of p that is in use on the node, or zero.
func (n *nodeInfo) findPortConflict(p *podInfo) int32 {
	isWildcard := func(port corev1.ContainerPort) bool { return port.HostIP == "" || port.HostIP == "0.0.0.0" }
	for _, port := range p.hostPorts {
		if slices.ContainsFunc(n.hostPorts, func(used corev1.ContainerPort) bool {
			sharesAddress := used.HostIP == port.HostIP || isWildcard(used) || isWildcard(port)
			return used.HostPort == port.HostPort && used.Protocol == port.Protocol && sharesAddress
		}) {
			return port.HostPort
		}
	}
	return 0
}
