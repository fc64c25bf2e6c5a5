package capacity

import (
	"maps"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
)

const acceleratorLabel = "cloud.google.com/gke-accelerator"

var armFamilies = []string{"t2a", "c4a", "n4a", "a4x"}

// copyNodeAsTemplate drops a cordon and the autoscaler's scale-down taints, which a new node would not have.
func copyNodeAsTemplate(node *corev1.Node) *corev1.Node {
	template := node.DeepCopy()
	template.Spec.Taints = slices.DeleteFunc(template.Spec.Taints, func(taint corev1.Taint) bool {
		return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasSuffix(taint.Key, "ClusterAutoscaler")
	})
	return template
}

// predictNode returns the template of a pool that has no node yet. sample is a node of old, and supplies the labels
// that GKE sets and Poolshift does not model.
func predictNode(
	cluster *container.Cluster, pool *container.NodePool, machine gcp.MachineType, old *container.NodePool,
	sample *corev1.Node,
) *corev1.Node {
	config, node := pool.Config, &corev1.Node{}
	node.Labels = maps.Clone(sample.Labels)
	maps.DeleteFunc(node.Labels, func(key, _ string) bool {
		_, isConfigured := old.Config.Labels[key]
		return isConfigured || key == acceleratorLabel
	})
	maps.Copy(node.Labels, config.Labels)
	family := gcp.GetMachineFamily(config.MachineType)
	maps.Copy(node.Labels, map[string]string{
		kubestate.GKEPoolLabel: pool.Name, corev1.LabelInstanceTypeStable: config.MachineType,
		"cloud.google.com/machine-family": family, corev1.LabelArchStable: "amd64",
	})
	for label, applies := range map[string]bool{
		"cloud.google.com/gke-spot": config.Spot, "cloud.google.com/gke-preemptible": config.Preemptible,
	} {
		if delete(node.Labels, label); applies {
			node.Labels[label] = "true"
		}
	}
	addTaint := func(key, value string, effect corev1.TaintEffect) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
	}
	for _, taint := range config.Taints {
		if !isStartupTaint(taint.Key, old, sample) {
			addTaint(taint.Key, taint.Value, ParseTaintEffect(taint.Effect))
		}
	}
	if slices.Contains(armFamilies, family) {
		node.Labels[corev1.LabelArchStable] = "arm64"
		addTaint(corev1.LabelArchStable, "arm64", corev1.TaintEffectNoSchedule)
	}
	for _, accelerator := range config.Accelerators {
		node.Labels[acceleratorLabel] = accelerator.AcceleratorType
	}
	// GKE taints GPU nodes if, when it creates them, the cluster has a pool without GPUs.
	if countGPUs(config, machine) > 0 && slices.ContainsFunc(cluster.NodePools, func(other *container.NodePool) bool {
		return len(other.Config.Accelerators) == 0 && !gcp.HasGPUs(other.Config.MachineType)
	}) {
		addTaint(string(scheduling.GPU), "present", corev1.TaintEffectNoSchedule)
	}
	node.Status.Allocatable = predictAllocatable(pool, machine, old.Config, sample)
	return node
}

func predictAllocatable(
	pool *container.NodePool, machine gcp.MachineType, oldConfig *container.NodeConfig, sample *corev1.Node,
) corev1.ResourceList {
	// The extended resources are the sample's, since the same DaemonSets will advertise them.
	config, allocatable := pool.Config, maps.Clone(sample.Status.Allocatable)
	if config.DiskSizeGb != oldConfig.DiskSizeGb || countLocalSSDs(config)+countLocalSSDs(oldConfig) > 0 {
		allocatable[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(computeEphemeralStorage(config),
			resource.BinarySI)
	}
	millicores, memoryMiB := subtractSystemReservations(machine)
	maps.Copy(allocatable, corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(getMaxPods(pool), resource.DecimalSI),
		scheduling.GPU:        *resource.NewQuantity(countGPUs(config, machine), resource.DecimalSI),
	})
	if config.MachineType == oldConfig.MachineType {
		allocatable[corev1.ResourceCPU] = *sample.Status.Allocatable.Cpu()
		allocatable[corev1.ResourceMemory] = *sample.Status.Allocatable.Memory()
	}
	return allocatable
}

// subtractSystemReservations returns the CPU and memory of machine that GKE leaves to pods.
func subtractSystemReservations(machine gcp.MachineType) (millicores, memoryMiB int64) {
	type tier struct{ size, basisPoints int64 }
	subtractTiers := func(total int64, tiers ...tier) int64 {
		remaining, reserved := total, int64(0)
		for _, t := range tiers {
			reserved += min(remaining, t.size) * t.basisPoints / 10000
			remaining -= min(remaining, t.size)
		}
		return total - reserved
	}
	const unbounded, evictionThresholdMiB = 1 << 40, 100
	millicores = subtractTiers(machine.CPUs*1000, tier{1000, 600}, tier{1000, 100}, tier{2000, 50}, tier{unbounded, 25})
	if machine.SharedCore {
		millicores = 940
	}
	memoryMiB = subtractTiers(machine.MemoryMiB,
		tier{4 << 10, 2500}, tier{4 << 10, 2000}, tier{8 << 10, 1000}, tier{112 << 10, 600}, tier{unbounded, 200})
	return millicores, memoryMiB - evictionThresholdMiB
}

// computeEphemeralStorage returns the most bytes that GKE leaves to pods: a tenth is kept free, and a boot disk also
// holds the system.
func computeEphemeralStorage(config *container.NodeConfig) int64 {
	if ssds := config.EphemeralStorageLocalSsdConfig; ssds != nil && ssds.LocalSsdCount > 0 {
		return ssds.LocalSsdCount * localSSDSizeGB << 30 * 9 / 10
	}
	diskBytes := config.DiskSizeGb << 30
	return diskBytes*9/10 - min(diskBytes/2, diskBytes*35/100+6<<30, 100<<30)
}
