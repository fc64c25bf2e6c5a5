package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Disk is a Compute Engine disk that a workload's pod has attached.
type Disk struct {
	Workload kubestate.Workload
	Volume   string
	// Path is empty for a volume of the in-tree driver, which creates only Persistent Disks.
	Path string
}

// ListMovingDisks returns the disks of the pods in draining that could be scheduled on one of nodes.
func ListMovingDisks(cache *kubestate.Cache, draining kubestate.Scope, nodes []*corev1.Node) (disks []Disk) {
	for _, pod := range cache.ListPodsIn(draining) {
		if !kubestate.IsMovable(pod) || len(pod.Spec.Volumes) == 0 {
			continue
		}
		p := newPodInfo(cache, pod)
		if !slices.ContainsFunc(nodes, p.canRunOnNode) {
			continue
		}
		for _, volume := range p.volumes {
			switch csi := volume.Spec.CSI; {
			case csi != nil && csi.Driver == "pd.csi.storage.gke.io":
				disks = append(disks, Disk{p.workload, volume.Name, csi.VolumeHandle})
			case volume.Spec.GCEPersistentDisk != nil: //nolint:staticcheck // Clusters still have such volumes.
				disks = append(disks, Disk{p.workload, volume.Name, ""})
			}
		}
	}
	return disks
}
