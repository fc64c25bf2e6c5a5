package cloud

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolshift/poolshift/sandbox/kube"
)

// node is one instance in a pool's managed instance group.
type node struct {
	name, zone string
	// notReady is set by the NodesNotReady fault.
	notReady       bool
	kubeletStopped bool
	// deleting is set while the VM is being deleted.
	deleting bool
	// provisionErr is the reason why the node has no VM, or nil if it has one.
	provisionErr error
	// joinsAt is when the node registers in Kubernetes.
	joinsAt time.Time
	// lastUsedAt is when the autoscaler last observed a pod on the node.
	lastUsedAt time.Time
}

// taintEffects maps the taint effects of the GKE API to those of Kubernetes.
var taintEffects = map[string]corev1.TaintEffect{
	"NO_SCHEDULE":        corev1.TaintEffectNoSchedule,
	"PREFER_NO_SCHEDULE": corev1.TaintEffectPreferNoSchedule,
	"NO_EXECUTE":         corev1.TaintEffectNoExecute,
}

// newKubernetesNode returns the Node object that the kubelet of n, a node of p, would register.
func newKubernetesNode(p *pool, n *node) *corev1.Node {
	config := p.api.Config
	object := &corev1.Node{Name: n.name, Labels: buildNodeLabels(p, n)}
	object.Spec.ProviderID = "gce://" + p.cluster.project + "/" + n.zone + "/" + n.name
	for _, taint := range config.Taints {
		object.Spec.Taints = append(object.Spec.Taints,
			corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taintEffects[taint.Effect]})
	}
	ready := corev1.ConditionTrue
	if n.notReady || n.kubeletStopped {
		ready = corev1.ConditionFalse
		object.Spec.Taints = append(object.Spec.Taints,
			corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	machine, _ := parseMachineType(config.MachineType) // createPool has validated it.
	allocatableMilliCPU, allocatableMemoryMiB := computeAllocatable(machine)
	object.Status = corev1.NodeStatus{
		Capacity:    buildNodeResources(p, machine.GuestCpus*1000, machine.MemoryMb),
		Allocatable: buildNodeResources(p, allocatableMilliCPU, allocatableMemoryMiB),
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: "v" + p.api.Version},
	}
	return object
}

func buildNodeLabels(p *pool, n *node) map[string]string {
	config := p.api.Config
	family, _, _ := strings.Cut(config.MachineType, "-")
	labels := map[string]string{
		"cloud.google.com/gke-nodepool":   p.api.Name,
		"cloud.google.com/machine-family": family,
		corev1.LabelHostname:              n.name,
		corev1.LabelOSStable:              "linux",
		corev1.LabelArchStable:            "amd64",
		corev1.LabelInstanceTypeStable:    config.MachineType,
		corev1.LabelTopologyZone:          n.zone,
		corev1.LabelTopologyRegion:        getRegion(n.zone),
		kube.ZoneLabel:                    n.zone,
	}
	maps.Copy(labels, config.Labels)
	if config.Spot {
		labels["cloud.google.com/gke-spot"] = "true"
	}
	for _, gpu := range config.Accelerators {
		labels["cloud.google.com/gke-accelerator"] = gpu.AcceleratorType
	}
	return labels
}

func buildNodeResources(p *pool, milliCPU, memoryMiB int64) corev1.ResourceList {
	maxPods, storageBytes := p.api.MaxPodsConstraint.MaxPodsPerNode, p.api.Config.DiskSizeGb<<30*45/100
	resources := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(storageBytes, resource.BinarySI),
	}
	for _, gpu := range p.api.Config.Accelerators {
		resources["nvidia.com/gpu"] = *resource.NewQuantity(gpu.AcceleratorCount, resource.DecimalSI)
	}
	return resources
}
