package cloud

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Usage measures the nodes that existed during an interval.
type Usage struct {
	// PeakNodeCount is the highest node count.
	PeakNodeCount int
	// NodeSeconds is the node count integrated over time.
	NodeSeconds float64
}

// zonalName identifies a reservation, a machine type or an accelerator type in one zone.
type zonalName struct{ zone, name string }

// capacity holds Compute Engine's limits, and measures node usage. It is unlimited until a test sets a limit. Its
// methods require store.mu to be held.
type capacity struct {
	store *store
	// quotas maps a metric to its limit.
	quotas map[string]float64
	// reservations maps a reservation to its VM count.
	reservations     map[zonalName]int
	exhaustedZones   map[string]bool
	unavailableTypes map[zonalName]bool

	usage Usage
	// nodeCount and sampledAt are the value and the time of the last sample.
	nodeCount int
	sampledAt time.Time
}

func newCapacity(store *store) *capacity {
	return &capacity{
		store:            store,
		quotas:           map[string]float64{},
		reservations:     map[zonalName]int{},
		exhaustedZones:   map[string]bool{},
		unavailableTypes: map[zonalName]bool{},
	}
}

// sampleNodeCount updates c.usage. It must be called after each change of the node count.
func (c *capacity) sampleNodeCount() {
	if !c.sampledAt.IsZero() {
		c.usage.NodeSeconds += float64(c.nodeCount) * time.Since(c.sampledAt).Seconds()
	}
	c.nodeCount, c.sampledAt = 0, time.Now()
	c.store.visitProvisionedNodes(func(*pool, *node) { c.nodeCount++ })
	c.usage.PeakNodeCount = max(c.usage.PeakNodeCount, c.nodeCount)
}

// resetUsage starts a new interval, and returns the usage of the previous one.
func (c *capacity) resetUsage() Usage {
	c.sampleNodeCount()
	previous := c.usage
	c.usage = Usage{PeakNodeCount: c.nodeCount}
	return previous
}

func (c *capacity) sumQuotaUsage(metric string) (amount float64) {
	c.store.visitProvisionedNodes(func(p *pool, _ *node) { amount += computeQuotaPerNode(p)[metric] })
	return amount
}

func (c *capacity) countReservedNodes(reservation zonalName) (nodeCount int) {
	c.store.visitProvisionedNodes(func(p *pool, n *node) {
		if n.zone == reservation.zone && p.getReservationName() == reservation.name {
			nodeCount++
		}
	})
	return nodeCount
}

// checkQuota returns an error if nodeCount additional nodes of p would exceed a quota.
func (c *capacity) checkQuota(p *pool, nodeCount int) error {
	for metric, limit := range c.quotas {
		required := computeQuotaPerNode(p)[metric] * float64(nodeCount)
		if required > 0 && c.sumQuotaUsage(metric)+required > limit {
			return fmt.Errorf("QUOTA_EXCEEDED: Insufficient regional quota to satisfy request: "+
				"resource %q: request requires %v", metric, required)
		}
	}
	return nil
}

// checkNodeCapacity returns an error if one additional node of p cannot be provisioned in zone.
func (c *capacity) checkNodeCapacity(p *pool, zone string) error {
	switch reservation := (zonalName{zone, p.getReservationName()}); {
	case c.exhaustedZones[zone]:
		return errors.New("ZONE_RESOURCE_POOL_EXHAUSTED: the zone " + zone + " does not have enough resources")
	case reservation.name != "" && c.countReservedNodes(reservation) >= c.reservations[reservation]:
		return errors.New("RESERVATION_CAPACITY_EXCEEDED: the reservation " + reservation.name +
			" does not have available resources")
	}
	return c.checkQuota(p, 1)
}

// checkTypeAvailability returns an error if p's machine type or an accelerator type is unavailable in one of its zones.
func (c *capacity) checkTypeAvailability(p *pool) error {
	typeNames := []string{p.api.Config.MachineType}
	for _, gpu := range p.api.Config.Accelerators {
		typeNames = append(typeNames, gpu.AcceleratorType)
	}
	for _, zone := range p.api.Locations {
		for _, typeName := range typeNames {
			if c.unavailableTypes[zonalName{zone, typeName}] {
				return newBadRequestError("%s does not exist in zone %s", typeName, zone)
			}
		}
	}
	return nil
}

// computeQuotaPerNode returns the amount of each quota metric that one node of p consumes.
func computeQuotaPerNode(p *pool) map[string]float64 {
	config, diskMetric := p.api.Config, "SSD_TOTAL_GB"
	if config.DiskType == "pd-standard" {
		diskMetric = "DISKS_TOTAL_GB"
	}
	amounts := map[string]float64{"INSTANCES": 1, diskMetric: float64(config.DiskSizeGb)}
	if !p.api.NetworkConfig.EnablePrivateNodes {
		amounts["IN_USE_ADDRESSES"] = 1
	}
	if machine, err := parseMachineType(config.MachineType); err == nil && p.getReservationName() == "" {
		family, _, _ := strings.Cut(strings.ToUpper(config.MachineType), "-")
		// The E2 and N1 families count against CPUS; every other family has its own metric.
		amounts[strings.TrimPrefix(strings.TrimPrefix(family+"_CPUS", "E2_"), "N1_")] = float64(machine.GuestCpus)
		for _, gpu := range config.Accelerators {
			model := gpu.AcceleratorType[strings.LastIndex(gpu.AcceleratorType, "-")+1:]
			amounts["NVIDIA_"+strings.ToUpper(model)+"_GPUS"] = float64(gpu.AcceleratorCount)
		}
	}
	return amounts
}
