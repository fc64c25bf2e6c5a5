package kubestate

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Scope is a set of nodes to drain.
type Scope struct {
	Pools []string
	// NodeNames limits the scope to these nodes, unless it is nil.
	NodeNames map[string]bool
}

// NewPoolScope returns the Scope of all nodes of pools.
func NewPoolScope(pools ...string) Scope { return Scope{Pools: pools} }

// NewNodeScope returns the Scope of the given nodes of pool.
func NewNodeScope(pool string, nodes ...*corev1.Node) Scope {
	scope := Scope{Pools: []string{pool}, NodeNames: map[string]bool{}}
	for _, node := range nodes {
		scope.NodeNames[node.Name] = true
	}
	return scope
}

// Contains reports whether node is in the scope.
func (s Scope) Contains(node *corev1.Node) bool {
	return slices.Contains(s.Pools, GetPool(node)) && (s.NodeNames == nil || s.NodeNames[node.Name])
}

// ListNodesIn returns the nodes in scope.
func (c *Cache) ListNodesIn(scope Scope) (nodes []*corev1.Node) {
	isOutside := func(node *corev1.Node) bool { return !scope.Contains(node) }
	for _, pool := range scope.Pools {
		nodes = append(nodes, slices.DeleteFunc(c.ListNodes(pool), isOutside)...)
	}
	return nodes
}

// ListPodsIn returns the pods on the nodes in scope.
func (c *Cache) ListPodsIn(scope Scope) (pods []*corev1.Pod) {
	for _, node := range c.ListNodesIn(scope) {
		pods = append(pods, c.ListPodsOnNode(node)...)
	}
	return pods
}

// ListWorkloadsIn returns the workloads that have movable pods in scope, sorted by their string form.
func (c *Cache) ListWorkloadsIn(scope Scope) []Workload {
	byName := map[string]Workload{}
	for _, pod := range c.ListPodsIn(scope) {
		if IsMovable(pod) {
			workload := c.GetWorkload(pod)
			byName[workload.String()] = workload
		}
	}
	return listValuesSortedByKey(byName)
}

// ListBarePods returns the pods on pool that no controller would recreate.
func (c *Cache) ListBarePods(pool string) (uids []types.UID) {
	for _, pod := range c.ListPodsIn(NewPoolScope(pool)) {
		if c.GetWorkload(pod).Kind == KindPod {
			uids = append(uids, pod.UID)
		}
	}
	return uids
}

// ListReadyDaemonSets returns the DaemonSets that have a Ready pod on pool, sorted by namespace and name.
func (c *Cache) ListReadyDaemonSets(pool string) []*appsv1.DaemonSet {
	byName := map[string]*appsv1.DaemonSet{}
	for _, pod := range c.ListPodsIn(NewPoolScope(pool)) {
		if owner := GetOwner(pod, KindPod); IsReady(pod) && owner.Kind == KindDaemonSet {
			if set, ok := c.DaemonSets.Get(owner.Namespace, owner.Name); ok && set.DeletionTimestamp == nil {
				byName[owner.String()] = set
			}
		}
	}
	return listValuesSortedByKey(byName)
}

// HasMultiZoneStatefulPods reports whether pool runs pods that may form a quorum, such as those of a StatefulSet, in
// more than one zone.
func (c *Cache) HasMultiZoneStatefulPods(pool string) bool {
	zones := map[string]bool{}
	for _, node := range c.ListNodes(pool) {
		for _, pod := range c.ListPodsOnNode(node) {
			kind := GetPodOwner(pod).Kind
			if IsMovable(pod) && !RunsToCompletion(pod) && kind != KindReplicaSet && kind != KindDeployment {
				zones[GetZone(node)] = true
			}
		}
	}
	return len(zones) > 1
}

func listValuesSortedByKey[V any](byKey map[string]V) []V {
	values := make([]V, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	return values
}
