package kubestate

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The labels and annotations of nodes. They are stored in users' clusters.
const (
	// GKEPoolLabel holds the name of the node's pool.
	GKEPoolLabel = "cloud.google.com/gke-nodepool"
	// PoolKeyLabel holds the key of the node's pool in Poolshift's config.
	PoolKeyLabel = "poolshift.io/pool"
	// CordonedAnnotation marks a node that Poolshift has cordoned.
	CordonedAnnotation = "poolshift.io/cordoned"
	// HiddenLabelsAnnotation holds, as JSON, the labels that Poolshift has removed from a cordoned node.
	HiddenLabelsAnnotation = "poolshift.io/hidden-labels"
)

// GetPool returns the name of node's pool.
func GetPool(node *corev1.Node) string { return node.Labels[GKEPoolLabel] }

// GetZone returns node's zone, also while its zone label is hidden.
func GetZone(node *corev1.Node) string {
	if zone, ok := node.Labels[corev1.LabelTopologyZone]; ok {
		return zone
	}
	return GetHiddenLabels(node)[corev1.LabelTopologyZone]
}

// GetHiddenLabels decodes node's HiddenLabelsAnnotation.
func GetHiddenLabels(node *corev1.Node) (hidden map[string]string) {
	_ = json.Unmarshal([]byte(node.Annotations[HiddenLabelsAnnotation]), &hidden) // The annotation is usually absent.
	return hidden
}

// startupTaints are on a node that reports Ready but cannot run pods yet.
var startupTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable,
	"node.cloudprovider.kubernetes.io/uninitialized", "node.cilium.io/agent-not-ready",
}

// IsNodeReady reports whether node can run pods.
func IsNodeReady(node *corev1.Node) bool {
	return IsKubeletReady(node) && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.Contains(startupTaints, taint.Key)
	})
}

// IsKubeletReady reports whether node's Ready condition is true.
func IsKubeletReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// ListNodes returns the nodes of pool, in a new slice.
func (c *Cache) ListNodes(pool string) []*corev1.Node { return c.Nodes.ListIndexed(ByPool, pool) }

// ListPodsOnNode returns the pods that are bound to node.
func (c *Cache) ListPodsOnNode(node *corev1.Node) []*corev1.Pod {
	return c.Pods.ListIndexed(ByNode, node.Name)
}

// GetPodPool returns the pool of pod's node, or "" if it has no node.
func (c *Cache) GetPodPool(pod *corev1.Pod) string {
	if node, ok := c.Nodes.Get("", pod.Spec.NodeName); ok {
		return GetPool(node)
	}
	return ""
}

// FindPools returns the pool with the given name, or else the pools with that key. An empty nameOrKey matches all.
func (c *Cache) FindPools(nameOrKey string) []string {
	if nameOrKey != "" && len(c.ListNodes(nameOrKey)) > 0 {
		return []string{nameOrKey}
	}
	pools := map[string]bool{}
	for _, node := range c.Nodes.List() {
		matches := nameOrKey == "" || node.Labels[PoolKeyLabel] == nameOrKey
		if matches && GetPool(node) != "" {
			pools[GetPool(node)] = true
		}
	}
	return slices.Sorted(maps.Keys(pools))
}

// ListIdleNodes returns the nodes of pool that have no movable pod which is Ready or runs to completion.
func (c *Cache) ListIdleNodes(pool string) []*corev1.Node {
	isActive := func(pod *corev1.Pod) bool { return IsMovable(pod) && (IsReady(pod) || RunsToCompletion(pod)) }
	return slices.DeleteFunc(c.ListNodes(pool), func(node *corev1.Node) bool {
		return slices.ContainsFunc(c.ListPodsOnNode(node), isActive)
	})
}
