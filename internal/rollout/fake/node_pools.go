package fake

import (
	"fmt"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

const (
	zone      = "europe-west1-b"
	poolLabel = "cloud.google.com/gke-nodepool"
)

// ListPools returns copies of the node pools, oldest first.
func (c *Cluster) ListPools() []*container.NodePool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pools.copyPools()
}

// SetMaxNodes makes it a violation to have more than maxNodes nodes from now on.
func (c *Cluster) SetMaxNodes(maxNodes int) {
	c.applyChange(func() { c.invariants.maxNodes = maxNodes })
}

// SetPodsPerNode sets the pod capacity of the nodes that are created from now on.
func (c *Cluster) SetPodsPerNode(podsPerNode int) {
	c.applyChange(func() { c.pools.podsPerNode = podsPerNode })
}

// SetNodeJoinDelay makes ResizeZone asynchronous, as in Compute Engine: the call takes a tenth of delay, and its VMs
// register as nodes after delay. Call it while no run is in progress.
func (c *Cluster) SetNodeJoinDelay(delay time.Duration) { c.pools.joinDelay = delay }

// nodePools holds GKE's node pools, and creates and deletes their nodes.
type nodePools struct {
	store       *objectStore
	invariants  *invariantChecker
	items       []*container.NodePool
	podsPerNode int
	joinDelay   time.Duration
	// joining counts, by pool, the VMs that have not registered as nodes yet.
	joining map[string]int
}

func (p *nodePools) findPool(name string) *container.NodePool {
	if i := slices.IndexFunc(p.items, func(pool *container.NodePool) bool { return pool.Name == name }); i >= 0 {
		return p.items[i]
	}
	return nil
}

func (p *nodePools) copyPools() []*container.NodePool {
	pools := make([]*container.NodePool, len(p.items))
	for i, pool := range p.items {
		pools[i] = new(*pool)
	}
	return pools
}

func (p *nodePools) getTargetSize(pool string) int {
	return len(p.store.listPoolNodes(pool)) + p.joining[pool]
}

// growPool adds Ready nodes until pool has size of them.
func (p *nodePools) growPool(pool string, size int) {
	for range size - len(p.store.listPoolNodes(pool)) {
		name := fmt.Sprintf("%s-%d", pool, p.store.version)
		podCapacity := resource.NewQuantity(int64(p.podsPerNode), resource.DecimalSI)
		p.store.putObject(kube.Nodes, &corev1.Node{
			Name: name, CreationTimestamp: metav1.Now(),
			Labels: map[string]string{poolLabel: pool, corev1.LabelTopologyZone: zone, corev1.LabelHostname: name},
			Status: corev1.NodeStatus{
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Allocatable: corev1.ResourceList{corev1.ResourcePods: *podCapacity},
			},
		})
	}
	p.invariants.checkNodeCount(p.joining)
}

// startVMs adds count VMs to pool, which are not nodes until registerVMs.
func (p *nodePools) startVMs(pool string, count int) {
	p.joining[pool] += count
	p.invariants.checkNodeCount(p.joining)
}

func (p *nodePools) registerVMs(pool string, count int) {
	p.joining[pool] -= count
	if p.findPool(pool) != nil {
		p.growPool(pool, len(p.store.listPoolNodes(pool))+count)
	}
}

// deleteNode also deletes node's pods, regardless of their PDBs.
func (p *nodePools) deleteNode(node *corev1.Node) {
	p.invariants.checkBackendDeletion(node.Name)
	for _, pod := range p.store.listObjects[*corev1.Pod](kube.Pods) {
		if pod.Spec.NodeName != node.Name {
			continue
		}
		if isServing(pod) {
			p.invariants.addViolation("node %s was deleted with the Ready pod %s on it", node.Name, pod.Name)
		}
		p.store.deleteObject(kube.Pods, pod)
	}
	p.store.deleteObject(kube.Nodes, node)
}
