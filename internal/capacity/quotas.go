package capacity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/textformat"
	"github.com/poolshift/poolshift/internal/validate"
)

// InitialPool is a pool of a cluster that does not exist yet.
type InitialPool struct {
	// NodePool has its zones, and the size at which it is created.
	NodePool   *container.NodePool
	ExtraNodes *int
}

// CheckInitialQuotas fails if the region's quotas are insufficient for the pools, by key, of a cluster that does not
// exist yet. It warns if they are insufficient for rotating all pools at once.
func CheckInitialQuotas(
	ctx context.Context, cloud Cloud, log Logger, cluster *container.Cluster, pools map[string]InitialPool,
) error {
	region := validate.GetRegion(cluster.Location)
	free, err := cloud.GetAvailableQuotas(ctx, region)
	if err != nil {
		log.Warnf("the quotas in %s cannot be read yet, so they are not checked: %v", region, err)
		return nil
	}
	machines, steadyUsage, rotationUsage := map[string]gcp.MachineType{}, map[string]float64{}, map[string]float64{}
	for _, key := range slices.Sorted(maps.Keys(pools)) {
		pool := pools[key].NodePool
		machine, known := machines[pool.Config.MachineType]
		if !known {
			// The zone may be a guess, so a machine type that it lacks counts as zero CPUs.
			machine, _ = getPoolMachine(ctx, cloud, pool)
			machines[pool.Config.MachineType] = machine
		}
		nodeCount := int(pool.InitialNodeCount) * len(pool.Locations)
		for metric, perNode := range computeQuotaUsage(cluster, pool, machine, free) {
			steadyUsage[metric] += perNode * float64(nodeCount)
			rotationUsage[metric] += perNode * float64(min(nodeCount, ptr.Deref(pools[key].ExtraNodes, nodeCount)))
		}
	}
	var lines []string
	fits := true
	for _, metric := range slices.Sorted(maps.Keys(steadyUsage)) {
		if peak := steadyUsage[metric] + rotationUsage[metric]; peak > free[metric] {
			fits = fits && steadyUsage[metric] <= free[metric]
			lines = append(lines, fmt.Sprintf(
				"the quota %s in %s has %.0f left; the pools need %.0f, and %.0f while they all rotate: "+
					"ask Google to raise it by %.0f", metric, region, free[metric], steadyUsage[metric], peak, peak-free[metric]))
		}
	}
	if !fits {
		return fmt.Errorf("no cluster has been created, as its pools would exceed a quota:%s\nOr give them fewer or smaller "+
			"nodes, or a lower diskSizeGb; a diskType of pd-standard uses no SSD quota", textformat.FormatList(lines))
	} else if len(lines) > 0 {
		log.Warnf("the quotas are sufficient for the pools, but not for rotating them together:%s\nOr rotate them in "+
			"sequence with `after`, or set drain.extraNodes", textformat.FormatList(lines))
	}
	return nil
}

// genericCPUFamilies use the quota CPUS. Other families have their own, which a region does not list for the newest.
var genericCPUFamilies = []string{"e2", "n1", "f1", "g1", "custom"}

var diskQuotaMetrics = map[string]string{
	"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB",
}

// computeQuotaUsage returns what one node of pool uses of each metric that quotas has.
func computeQuotaUsage(
	cluster *container.Cluster, pool *container.NodePool, machine gcp.MachineType, quotas map[string]float64,
) map[string]float64 {
	config, usage := pool.Config, map[string]float64{}
	addUsage := func(metric, spotMetric string, amount int64) {
		if _, hasSpotQuota := quotas[spotMetric]; hasSpotQuota && (config.Spot || config.Preemptible) {
			metric = spotMetric
		}
		if _, ok := quotas[metric]; ok && amount > 0 {
			usage[metric] = float64(amount)
		}
	}
	addUsage("INSTANCES", "", 1)
	addUsage(diskQuotaMetrics[config.DiskType], "", config.DiskSizeGb)
	if !HasPrivateNodes(cluster) && (pool.NetworkConfig == nil || !pool.NetworkConfig.EnablePrivateNodes) {
		addUsage("IN_USE_ADDRESSES", "", 1)
	}
	// A reservation consumed the remaining quotas when it was created.
	if getReservation(pool) != "" {
		return usage
	}
	cpuMetric := strings.ToUpper(gcp.GetMachineFamily(config.MachineType)) + "_CPUS"
	if slices.Contains(genericCPUFamilies, gcp.GetMachineFamily(config.MachineType)) {
		cpuMetric = "CPUS"
	}
	addUsage(cpuMetric, "PREEMPTIBLE_CPUS", countBilledCPUs(machine))
	addUsage("LOCAL_SSD_TOTAL_GB", "PREEMPTIBLE_LOCAL_SSD_GB", localSSDSizeGB*countLocalSSDs(config))
	addGPUs := func(gpuType string, count int64) {
		metric := strings.ToUpper(strings.NewReplacer("-tesla", "", "-", "_").Replace(gpuType)) + "_GPUS"
		addUsage(metric, "PREEMPTIBLE_"+metric, count)
	}
	for _, builtIn := range machine.Accelerators {
		addGPUs(builtIn.Type, builtIn.Count)
	}
	for _, accelerator := range config.Accelerators {
		addGPUs(accelerator.AcceleratorType, accelerator.AcceleratorCount)
	}
	return usage
}
