package cloud

import (
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"

	"github.com/poolshift/poolshift/sandbox/kube"
)

const (
	autoscalerScanInterval = 300 * time.Millisecond
	// scaleUpCooldown gives the scheduler time to bind pods to a new node before another one is added.
	scaleUpCooldown = 2 * time.Second
	// scaleDownDelay is how long a node must be empty before it is deleted.
	scaleDownDelay = 10 * time.Minute
	// eagerScaleDownDelay replaces scaleDownDelay while the EagerScaleDown fault is enabled.
	eagerScaleDownDelay = time.Second
)

// autoscaler simulates the cluster autoscaler of one cluster. While a pod is unschedulable, it adds a node to the
// oldest pool whose nodes fit the pod, even if that pool is cordoned. It deletes nodes that have been empty for
// scaleDownDelay. Like the real autoscaler, it never scales a pool up only to reach the pool's minimum size.
type autoscaler struct {
	cluster      *cluster
	controlPlane *kube.ControlPlane
	store        *store
	faults       *faultSet
	capacity     *capacity
}

func newAutoscaler(cl *cluster) *autoscaler {
	return &autoscaler{
		cluster:      cl,
		controlPlane: cl.controlPlane,
		store:        cl.backend.store,
		faults:       cl.backend.faults,
		capacity:     cl.backend.capacity,
	}
}

// runLoop scans the cluster periodically until the cluster stops.
func (a *autoscaler) runLoop() {
	ticker := time.NewTicker(autoscalerScanInterval)
	defer ticker.Stop()
	var lastScaleUp time.Time
	for {
		select {
		case <-a.cluster.stopped:
			return
		case <-ticker.C:
		}
		pendingPods, occupiedNodes := a.scanPods()
		scaledUp := false
		if time.Since(lastScaleUp) > scaleUpCooldown {
			a.store.withLock(func() { scaledUp = a.scaleUp(pendingPods) })
			if scaledUp {
				lastScaleUp = time.Now()
			}
		}
		if scaledUp || a.scaleDown(occupiedNodes) {
			a.cluster.syncNodesBestEffort()
		}
	}
}

// scanPods returns the unschedulable pods, and the names of the nodes that have a pod. It ignores DaemonSet pods.
func (a *autoscaler) scanPods() (pendingPods []*corev1.Pod, occupiedNodes map[string]bool) {
	occupiedNodes = map[string]bool{}
	for _, pod := range a.controlPlane.Pods() {
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
			continue
		}
		occupiedNodes[pod.Spec.NodeName] = true
		if isUnschedulable(pod) {
			pendingPods = append(pendingPods, pod)
		}
	}
	return pendingPods, occupiedNodes
}

// isUnschedulable returns false for a pod that waits for a PersistentVolumeClaim, because a new node would not make it
// schedulable.
func isUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable &&
			!strings.Contains(strings.ToLower(c.Message), "persistentvolumeclaim")
	})
}

// scaleUp adds at most one node that fits one of pendingPods, and reports whether it did. store.mu must be held.
func (a *autoscaler) scaleUp(pendingPods []*corev1.Pod) bool {
	if len(pendingPods) == 0 || a.faults.isEnabled(Stockout) {
		return false
	}
	for _, p := range a.cluster.pools {
		zonesBySize := slices.SortedStableFunc(slices.Values(p.api.Locations), func(left, right string) int {
			return len(p.listNodesInZone(left)) - len(p.listNodesInZone(right))
		})
		for _, zone := range zonesBySize {
			if !canAddNode(p, zone) {
				continue
			}
			template := newKubernetesNode(p, &node{name: "template", zone: zone})
			fitsTemplate := func(pod *corev1.Pod) bool { return a.canSchedulePod(pod, template) }
			if a.capacity.checkNodeCapacity(p, zone) == nil && slices.ContainsFunc(pendingPods, fitsTemplate) {
				p.nodes = append(p.nodes, p.newNode(zone))
				return true
			}
		}
	}
	return false
}

// canSchedulePod reports whether pod fits on emptyNode, by volume affinity, requests, node affinity and taints.
func (a *autoscaler) canSchedulePod(pod *corev1.Pod, emptyNode *corev1.Node) bool {
	volumes, _ := a.controlPlane.GetPodVolumes(pod) // The volume of an unbound claim can be provisioned in any zone.
	for _, pv := range volumes {
		if volume.CheckNodeAffinity(pv, emptyNode.Labels) != nil {
			return false
		}
	}
	for name, request := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request.Cmp(emptyNode.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	matchesAffinity, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(emptyNode)
	blocksScheduling := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, hasUntoleratedTaint := scheduling.FindMatchingUntoleratedTaint(
		logr.Discard(), emptyNode.Spec.Taints, pod.Spec.Tolerations, blocksScheduling, false)
	return matchesAffinity && !hasUntoleratedTaint
}

// scaleDown deletes the nodes that have been empty for the scale-down delay, and reports whether it deleted any.
// store.mu must not be held.
func (a *autoscaler) scaleDown(occupiedNodes map[string]bool) (scaledDown bool) {
	delay := scaleDownDelay
	if a.faults.isEnabled(EagerScaleDown) {
		delay = eagerScaleDownDelay
	}
	idleNodes := map[*node]*pool{}
	a.store.withLock(func() {
		for _, p := range a.cluster.pools {
			for _, n := range p.nodes {
				if occupiedNodes[n.name] || !isAutoscalingActive(p) {
					n.lastUsedAt = time.Now()
				} else if time.Since(n.lastUsedAt) > delay {
					idleNodes[n] = p
				}
			}
		}
	})
	for n, p := range idleNodes {
		object, err := a.controlPlane.Client.CoreV1().Nodes().Get(a.controlPlane.Context(), n.name, metav1.GetOptions{})
		if err != nil || object.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true" {
			continue
		}
		a.store.withLock(func() {
			if canRemoveNode(p, n.zone) {
				p.nodes = slices.DeleteFunc(p.nodes, func(other *node) bool { return other == n })
				scaledDown = true
			}
		})
	}
	return scaledDown
}

func isAutoscalingActive(p *pool) bool {
	status, autoscaling := p.api.Status, p.api.Autoscaling
	return status != "PROVISIONING" && status != "STOPPING" && status != "ERROR" &&
		autoscaling != nil && autoscaling.Enabled
}

// canAddNode reports whether p's autoscaling limits allow one more node in zone. A pool sets either the per-zone
// limits or the total limits; the others are zero.
func canAddNode(p *pool, zone string) bool {
	if !isAutoscalingActive(p) {
		return false
	}
	limits := p.api.Autoscaling
	return int64(len(p.listNodesInZone(zone))) < limits.MaxNodeCount || int64(len(p.nodes)) < limits.TotalMaxNodeCount
}

// canRemoveNode reports whether p's autoscaling limits allow one node fewer in zone.
func canRemoveNode(p *pool, zone string) bool {
	if !isAutoscalingActive(p) {
		return false
	}
	limits := p.api.Autoscaling
	return int64(len(p.listNodesInZone(zone))) > limits.MinNodeCount && int64(len(p.nodes)) > limits.TotalMinNodeCount
}
