package capacity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/textformat"
	"github.com/poolshift/poolshift/internal/validate"
)

// limitedResource is something that nodes consume: a quota, an address range or a reservation.
type limitedResource struct {
	name string
	// zone is set if only the nodes of that zone consume it.
	zone string
	// remedy says how to get more of it.
	remedy string
}

// shortfallPlaceholder is replaced, in a remedy, by the missing amount.
const shortfallPlaceholder = "<shortfall>"

func (r limitedResource) countConsumers(sizes ZoneSizes) float64 {
	if r.zone != "" {
		return float64(sizes[r.zone])
	}
	return float64(sizes.Total())
}

// resourceUsage is an amount of each resource.
type resourceUsage map[limitedResource]float64

// allocation is the most that a rotation uses of a resource beyond the current use, and what it keeps when it ends.
type allocation struct{ peak, net float64 }

// Ledger divides the limited resources among the pools that one run creates. Each resource is read once, before the
// first of those pools is created, so that no pool counts twice.
type Ledger struct {
	mutex *semaphore.Weighted
	// free is NaN for a resource that could not be read.
	free   resourceUsage
	quotas map[string]float64
	// allocations are by pool.
	allocations map[string]map[limitedResource]allocation
}

// NewLedger returns a Ledger with no allocations.
func NewLedger() *Ledger {
	return &Ledger{
		mutex: semaphore.NewWeighted(1), free: resourceUsage{}, allocations: map[string]map[limitedResource]allocation{},
	}
}

// AllocationRequest describes a pool that is about to be created.
type AllocationRequest struct {
	Pool PlannedPool
	// Predecessors are the existing pools that it replaces.
	Predecessors []string
	// After names the new pools whose rotations finish first.
	After []string
	// ExtraNodes is drain.extraNodes.
	ExtraNodes *int
}

// AllocateResources fails if some resource is insufficient for the pool of request, beside the run's other pools.
func (l *Ledger) AllocateResources(
	ctx context.Context, simulator Simulator, log Logger, request AllocationRequest,
) error {
	if err := l.mutex.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer l.mutex.Release(1)
	reader := usageReader{l, simulator.Cloud, simulator.Cache, simulator.Cluster, log}
	perNode, err := reader.readUsagePerNode(ctx, request.Pool.NodePool)
	if err != nil {
		return err
	}
	freed, err := reader.readTotalUsage(ctx, request.Predecessors)
	if err != nil {
		return err
	}
	allocations, maxExtraNodes := map[limitedResource]allocation{}, math.MaxInt
	var shortfalls []string
	compareNames := func(a, b limitedResource) int { return cmp.Compare(a.name, b.name) }
	for _, limited := range slices.SortedFunc(maps.Keys(perNode), compareNames) {
		nodeUsage := perNode[limited]
		total := nodeUsage * limited.countConsumers(request.Pool.TargetSizes)
		needed := allocation{total, total - freed[limited]}
		if extra := request.ExtraNodes; extra != nil {
			needed.peak = min(total, nodeUsage*float64(*extra)+max(0, needed.net))
		}
		allocations[limited] = needed
		if free := l.getUnallocated(limited, request.After); needed.peak > max(0, free) {
			remedy := strings.Replace(limited.remedy, shortfallPlaceholder, fmt.Sprint(needed.peak-free), 1)
			shortfalls = append(shortfalls, fmt.Sprintf("%s allows %d more nodes, and the new pool needs %d: %s",
				limited.name, int(max(0, free)/nodeUsage), int(math.Ceil(needed.peak/nodeUsage)), remedy))
			maxExtraNodes = min(maxExtraNodes, int(math.Floor((max(0, free)-max(0, needed.net))/nodeUsage)))
		}
	}
	if len(shortfalls) == 0 {
		l.allocations[request.Pool.NodePool.Name] = allocations
		return nil
	}
	alternative := ""
	if maxExtraNodes >= 0 && len(freed) > 0 {
		alternative = fmt.Sprintf("\nOr rotate the pools in sequence with `after`, or replace this one node by node: "+
			"drain.extraNodes: %d would fit", maxExtraNodes)
	}
	return fmt.Errorf("insufficient capacity, counting all the pools of this update:%s%s",
		textformat.FormatList(shortfalls), alternative)
}

// getUnallocated returns what the run's other pools leave of limited. The rotations of finishedPools are over by then.
func (l *Ledger) getUnallocated(limited limitedResource, finishedPools []string) float64 {
	free := l.free[limited]
	for name, allocations := range l.allocations {
		if slices.Contains(finishedPools, name) {
			free -= allocations[limited].net
		} else {
			free -= allocations[limited].peak
		}
	}
	return free
}

// usageReader reads what pools consume, and enters each resource's free amount in the ledger when it first meets it.
type usageReader struct {
	ledger  *Ledger
	cloud   Cloud
	cache   *kubestate.Cache
	cluster *container.Cluster
	log     Logger
}

func (r usageReader) readTotalUsage(ctx context.Context, pools []string) (resourceUsage, error) {
	total := resourceUsage{}
	for _, name := range pools {
		pool := FindPool(r.cluster.NodePools, name)
		perNode, err := r.readUsagePerNode(ctx, pool)
		if err != nil {
			return nil, err
		}
		sizes, err := r.cloud.GetTargetSizes(ctx, pool)
		if err != nil {
			return nil, err
		}
		for limited, amount := range perNode {
			total[limited] += amount * limited.countConsumers(sizes)
		}
	}
	return total, nil
}

func (r usageReader) readUsagePerNode(ctx context.Context, pool *container.NodePool) (resourceUsage, error) {
	machine, err := getPoolMachine(ctx, r.cloud, pool)
	if err != nil {
		return nil, err
	}
	usage, region := resourceUsage{}, validate.GetRegion(pool.Locations[0])
	addUsage := func(limited limitedResource, amount float64, readFree func() (float64, error)) {
		if _, known := r.ledger.free[limited]; !known {
			free, err := readFree()
			if r.ledger.free[limited] = free; err != nil {
				r.ledger.free[limited] = math.NaN()
				r.log.Warnf("%s cannot be read, so it is not checked: %v", limited.name, err)
			}
		}
		usage[limited] += amount
	}
	if r.ledger.quotas == nil {
		if r.ledger.quotas, err = r.cloud.GetAvailableQuotas(ctx, region); err != nil {
			r.log.Warnf("the quotas in %s cannot be read, so they are not checked: %v", region, err)
		}
	}
	for metric, amount := range computeQuotaUsage(r.cluster, pool, machine, r.ledger.quotas) {
		quota := limitedResource{
			name: "the quota " + metric + " in " + region, remedy: "ask Google to raise it by " + shortfallPlaceholder,
		}
		addUsage(quota, amount, func() (float64, error) { return r.ledger.quotas[metric], nil })
	}
	for _, zone := range pool.Locations {
		if name := getReservation(pool); name != "" {
			addUsage(limitedResource{"the reservation " + name + " in " + zone, zone, "enlarge it"}, 1, func() (float64, error) {
				freeVMs, err := r.cloud.CountFreeReservedVMs(ctx, zone, name)
				return float64(freeVMs), err
			})
		}
	}
	// Other VMs in the subnet are not counted, so it may have fewer free addresses than this.
	if subnet := cmp.Or(r.cluster.NetworkConfig, &container.NetworkConfig{}).Subnetwork; subnet != "" {
		addUsage(limitedResource{name: "the subnet " + subnet, remedy: "expand its range"}, 1, func() (float64, error) {
			size, err := r.cloud.CountSubnetAddresses(ctx, subnet)
			return r.countFreeAddresses(size, func(*container.NodePool) int { return 1 }), err
		})
	}
	// A range that is new to the cluster is left for GKE to check.
	if podRange, err := netip.ParsePrefix(findPodRange(r.cluster, pool)); err == nil {
		limited := limitedResource{
			name: "the pod range " + podRange.String(), remedy: "lower maxPodsPerNode, or give the pool another podRange",
		}
		addUsage(limited, float64(countPodAddresses(pool)), func() (float64, error) {
			return r.countFreeAddresses(1<<(32-podRange.Bits()), func(other *container.NodePool) int {
				if findPodRange(r.cluster, other) != podRange.String() {
					return 0
				}
				return countPodAddresses(other)
			}), nil
		})
	}
	return usage, nil
}

// countFreeAddresses subtracts from rangeSize the addresses of the nodes that the ledger does not count already.
func (r usageReader) countFreeAddresses(rangeSize int, countPerNode func(*container.NodePool) int) float64 {
	for _, pool := range r.cluster.NodePools {
		if _, isAllocated := r.ledger.allocations[pool.Name]; !isAllocated {
			rangeSize -= countPerNode(pool) * len(r.cache.ListNodes(pool.Name))
		}
	}
	return float64(rangeSize)
}

// countPodAddresses returns how many addresses GKE gives each node: twice its pod limit, rounded up to a power of two.
func countPodAddresses(pool *container.NodePool) int {
	return 1 << bits.Len64(uint64(2*getMaxPods(pool)-1))
}

// findPodRange returns the CIDR range of pool's pods, or "" if no existing pool shows it.
func findPodRange(cluster *container.Cluster, pool *container.NodePool) string {
	network := cmp.Or(pool.NetworkConfig, &container.NodeNetworkConfig{})
	if network.PodIpv4CidrBlock != "" || network.PodRange == "" {
		return cmp.Or(network.PodIpv4CidrBlock, cluster.ClusterIpv4Cidr)
	}
	for _, other := range cluster.NodePools {
		if other.NetworkConfig != nil && other.NetworkConfig.PodRange == network.PodRange {
			return other.NetworkConfig.PodIpv4CidrBlock
		}
	}
	return ""
}
