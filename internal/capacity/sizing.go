package capacity

import (
	"context"
	"maps"
	"math"
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
)

// PlannedPool describes a generation that does not exist yet.
type PlannedPool struct {
	// NodePool has the size, in each zone, at which it is created.
	NodePool *container.NodePool
	// TargetSizes is what the drain scales it up to.
	TargetSizes ZoneSizes
}

// SizingRequest describes the pools whose load a new generation takes over.
type SizingRequest struct {
	Predecessors []*container.NodePool
	// FixedSize is the node count per zone, if the program sets one.
	FixedSize *int
	// ExtraNodes is drain.extraNodes.
	ExtraNodes *int
	// WillDrain says that some predecessor will be drained, which is when the new pool is scaled up.
	WillDrain bool
}

// SizePool sets the InitialNodeCount of pool, which holds its minimum or its fixed size on entry, and returns the sizes
// at which it has the capacity that its predecessors have now.
func SizePool(ctx context.Context, cloud Cloud, pool *container.NodePool, request SizingRequest) (*PlannedPool, error) {
	planned := &PlannedPool{pool, NewUniformSizes(pool, int(pool.InitialNodeCount))}
	if len(request.Predecessors) == 0 {
		return planned, nil
	}
	// After a failed drain two pools exist for one load, so the larger one counts and not the sum.
	var nodeCount, largestPoolSize int
	for i, old := range request.Predecessors {
		sizes, err := FetchSizes(ctx, cloud, old)
		if err != nil {
			return nil, err
		}
		nodeCount, largestPoolSize = nodeCount+sizes.Total(), max(largestPoolSize, sizes.Total())
		target, err := ComputeTargetSizes(ctx, cloud, old, sizes, pool, request.FixedSize)
		if err != nil {
			return nil, err
		}
		if i == 0 || target.Total() > planned.TargetSizes.Total() {
			planned.TargetSizes = target
		}
	}
	// A pool is created with one size for all zones, and a stockout in a single zone fails the create.
	initial := slices.Min(slices.Collect(maps.Values(planned.TargetSizes)))
	if HasAutoscaler(pool) && pool.Autoscaling.LocationPolicy == "ANY" && len(pool.Locations) > 1 {
		initial = int(pool.Autoscaling.MinNodeCount)
	}
	if extra := request.ExtraNodes; extra != nil && request.WillDrain {
		// An unfinished rotation may have used the extra nodes already.
		unused := min(*extra, max(0, *extra+largestPoolSize-nodeCount))
		initial = min(initial, unused/len(pool.Locations))
	} else if initial < planned.TargetSizes.Max() && (!request.WillDrain || !cloud.CanUpdateInstanceGroups(ctx)) {
		initial = planned.TargetSizes.ChooseUniformSize(pool)
		planned.TargetSizes = NewUniformSizes(pool, initial)
	}
	pool.InitialNodeCount = int64(initial)
	return planned, nil
}

// FetchSizes returns the target sizes of pool's instance groups.
func FetchSizes(ctx context.Context, cloud Cloud, pool *container.NodePool) (ZoneSizes, error) {
	return cloud.GetTargetSizes(ctx, pool)
}

// ComputeTargetSizes returns the sizes at which pool can replace old, which has oldSizes. fixedSize is pool's own node
// count per zone, if it has one.
func ComputeTargetSizes(
	ctx context.Context, cloud Cloud, old *container.NodePool, oldSizes ZoneSizes, pool *container.NodePool,
	fixedSize *int,
) (ZoneSizes, error) {
	machine, err := getPoolMachine(ctx, cloud, pool)
	if err != nil {
		return nil, err
	} else if fixedSize != nil {
		return NewUniformSizes(pool, *fixedSize), nil
	}
	oldMachine := machine
	if old.Config.MachineType != pool.Config.MachineType {
		oldMachine, err = getPoolMachine(ctx, cloud, old)
	}
	return scaleSizes(oldSizes, old, oldMachine, pool, machine), err
}

// scaleSizes returns the sizes at which pool has as much of every resource as old has, within pool's limit.
func scaleSizes(
	oldSizes ZoneSizes, old *container.NodePool, oldMachine gcp.MachineType, pool *container.NodePool,
	machine gcp.MachineType,
) ZoneSizes {
	ratio := max(float64(countBilledCPUs(oldMachine))/float64(countBilledCPUs(machine)),
		float64(oldMachine.MemoryMiB)/float64(machine.MemoryMiB))
	if oldGPUs, newGPUs := countGPUs(old.Config, oldMachine), countGPUs(pool.Config, machine); newGPUs > 0 {
		ratio = max(ratio, float64(oldGPUs)/float64(newGPUs))
	}
	scaleCount := func(count int) int { return int(math.Ceil(float64(count) * ratio)) }
	sizes, minTotal := NewUniformSizes(pool, 0), scaleCount(oldSizes.Total())
	for zone := range sizes {
		sizes[zone] = scaleCount(oldSizes[zone])
		if HasAutoscaler(pool) {
			sizes[zone] = max(sizes[zone], int(pool.Autoscaling.MinNodeCount))
			minTotal = max(minTotal, int(pool.Autoscaling.TotalMinNodeCount))
		}
	}
	sizes = sizes.ClampToLimit(minTotal, GetPoolLimit(pool))
	// Zones that differ by one node are made equal, which avoids the wait for a second round of nodes.
	smallest := slices.Min(slices.Collect(maps.Values(sizes)))
	if smallest > 0 && sizes.Max() == smallest+1 && sizes.ChooseUniformSize(pool) > smallest {
		return NewUniformSizes(pool, smallest+1)
	}
	return sizes
}

// countBilledCPUs counts a shared-core machine as one CPU, as its quota does.
func countBilledCPUs(machine gcp.MachineType) int64 {
	if machine.SharedCore {
		return 1
	}
	return machine.CPUs
}
