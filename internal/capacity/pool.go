package capacity

import (
	"cmp"
	"context"
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
)

// FindPool returns the pool with the given name, or nil.
func FindPool(pools []*container.NodePool, name string) *container.NodePool {
	if i := slices.IndexFunc(pools, func(pool *container.NodePool) bool { return pool.Name == name }); i >= 0 {
		return pools[i]
	}
	return nil
}

// FilterExistingPools returns those of names that cluster has, in a new slice.
func FilterExistingPools(cluster *container.Cluster, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return FindPool(cluster.NodePools, name) == nil
	})
}

// IsFailed reports whether GKE could not create all of pool's nodes.
func IsFailed(pool *container.NodePool) bool {
	return pool.Status == "ERROR" || pool.Status == "RUNNING_WITH_ERROR"
}

// HasAutoscaler reports whether pool's autoscaler is enabled.
func HasAutoscaler(pool *container.NodePool) bool {
	return pool.Autoscaling != nil && pool.Autoscaling.Enabled
}

// HasPrivateNodes reports whether cluster's nodes have no public address, unless their pool says otherwise.
func HasPrivateNodes(cluster *container.Cluster) bool {
	isDefault := cluster.NetworkConfig != nil && cluster.NetworkConfig.DefaultEnablePrivateNodes
	isPrivateCluster := cluster.PrivateClusterConfig != nil && cluster.PrivateClusterConfig.EnablePrivateNodes
	return isDefault || isPrivateCluster
}

func getPoolMachine(ctx context.Context, cloud Cloud, pool *container.NodePool) (gcp.MachineType, error) {
	return cloud.GetMachineType(ctx, pool.Locations[0], pool.Config.MachineType)
}

func getMaxPods(pool *container.NodePool) int64 {
	if pool.MaxPodsConstraint != nil {
		return pool.MaxPodsConstraint.MaxPodsPerNode
	}
	return 110
}

func getReservation(pool *container.NodePool) string {
	if affinity := pool.Config.ReservationAffinity; affinity != nil && len(affinity.Values) > 0 {
		return affinity.Values[0]
	}
	return ""
}

// countGPUs returns the most GPUs that a node offers to pods.
func countGPUs(config *container.NodeConfig, machine gcp.MachineType) (count int64) {
	for _, accelerator := range config.Accelerators {
		shares := int64(1)
		if accelerator.GpuPartitionSize != "" {
			shares = 7
		}
		if sharing := accelerator.GpuSharingConfig; sharing != nil {
			shares *= max(1, sharing.MaxSharedClientsPerGpu)
		}
		count += accelerator.AcceleratorCount * shares
	}
	for _, builtIn := range machine.Accelerators {
		count = max(count, builtIn.Count)
	}
	return count
}

const localSSDSizeGB = 375

func countLocalSSDs(config *container.NodeConfig) int64 {
	return config.LocalSsdCount +
		cmp.Or(config.EphemeralStorageLocalSsdConfig, &container.EphemeralStorageLocalSsdConfig{}).LocalSsdCount +
		cmp.Or(config.LocalNvmeSsdBlockConfig, &container.LocalNvmeSsdBlockConfig{}).LocalSsdCount
}
