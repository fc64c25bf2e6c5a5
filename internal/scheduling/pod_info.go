package scheduling

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// GPU is the resource by which pods request GPUs.
const GPU corev1.ResourceName = "nvidia.com/gpu"

// resourceAmounts holds CPU in millicores, and other resources in their own units.
type resourceAmounts map[corev1.ResourceName]int64

func newResourceAmounts(list corev1.ResourceList) resourceAmounts {
	amounts := make(resourceAmounts, len(list)+1)
	for name, quantity := range list {
		if amounts[name] = quantity.Value(); name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		}
	}
	return amounts
}

// resourceRequest is a pod's request for one resource.
type resourceRequest struct {
	name  corev1.ResourceName
	value int64
}

func (r resourceRequest) String() string {
	switch r.name {
	case corev1.ResourceCPU:
		return fmt.Sprintf("%dm CPU", r.value)
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return fmt.Sprintf("%d MiB of %s", r.value>>20, r.name)
	case corev1.ResourcePods:
		return "one of a node's pod slots"
	}
	return fmt.Sprintf("%d of %s", r.value, r.name)
}

// podInfo is a pod in the simulation.
type podInfo struct {
	pod       *corev1.Pod
	workload  kubestate.Workload
	requests  []resourceRequest
	hostPorts []corev1.ContainerPort
	volumes   []*corev1.PersistentVolume
	// hasNodeName says that its controller's template sets nodeName, so that a replacement gets the same node.
	hasNodeName bool
	constraints constraints
	// displacementReason says why it cannot stay on its node, unless that is because the node is drained.
	displacementReason string
}

func newPodInfo(cache *kubestate.Cache, pod *corev1.Pod) *podInfo {
	p := &podInfo{
		pod: pod, workload: cache.GetWorkload(pod), hasNodeName: hasTemplateNodeName(cache, pod),
		requests: []resourceRequest{{corev1.ResourcePods, 1}},
	}
	requests := newResourceAmounts(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if requests[name] > 0 {
			p.requests = append(p.requests, resourceRequest{name, requests[name]})
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		p.hostPorts = append(p.hostPorts, container.Ports...) // The cache keeps only the ports that have a hostPort.
	}
	for _, claim := range cache.ListVolumeClaims(pod) {
		if volume, ok := cache.Volumes.Get("", claim.Spec.VolumeName); ok {
			p.volumes = append(p.volumes, volume)
		}
	}
	return p
}

func hasTemplateNodeName(cache *kubestate.Cache, pod *corev1.Pod) bool {
	switch owner := kubestate.GetOwner(pod, kubestate.KindPod); owner.Kind {
	case kubestate.KindReplicaSet:
		set, ok := cache.ReplicaSets.Get(owner.Namespace, owner.Name)
		return ok && set.Spec.Template.Spec.NodeName != ""
	case kubestate.KindStatefulSet:
		set, ok := cache.StatefulSets.Get(owner.Namespace, owner.Name)
		return ok && set.Spec.Template.Spec.NodeName != ""
	}
	return false
}

func (p *podInfo) canRunOnNode(node *corev1.Node) bool { return p.explainNodeMismatch(node) == "" }

// explainNodeMismatch says why the pod cannot run on node even if that is empty, or returns "".
func (p *podInfo) explainNodeMismatch(node *corev1.Node) string {
	if !matchesNodeAffinity(p.pod.Spec, node) || p.hasNodeName {
		if p.pod.Spec.NodeSelector[kubestate.GKEPoolLabel] != "" {
			return "it selects the old pool by name (" + kubestate.GKEPoolLabel + "); select poolshift.io/pool instead"
		}
		return "its nodeName, nodeSelector or node affinity matches no remaining node"
	}
	if taint, found := findUntoleratedTaint(p.pod.Spec.Tolerations, node, IsHardTaint); found {
		return "it does not tolerate the taint " + taint.Key // The value may be a secret.
	}
	for _, volume := range p.volumes {
		// The helper for volumes would import all Kubernetes API groups, which each `go build` then has to check.
		if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			if matches, _ := corehelper.MatchNodeSelectorTerms(node, affinity.Required); !matches {
				return "its volume " + volume.Name + " is bound to another node or zone"
			}
		}
	}
	return ""
}
