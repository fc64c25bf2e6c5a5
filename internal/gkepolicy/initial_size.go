package gkepolicy

import (
	container "google.golang.org/api/container/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/validate"
)

// ComputeInitialNodeCount returns the number of nodes per zone for a pool that has no predecessor. nodeCount and
// autoscaling are nil if unset. If zones is empty, the zone count is guessed from location.
func ComputeInitialNodeCount(
	nodeCount *int, autoscaling *container.NodePoolAutoscaling, zones []string, location string,
) int64 {
	if autoscaling == nil {
		return int64(ptr.Deref(nodeCount, 1))
	}
	if len(zones) == 0 {
		zones = GuessZones(location)
	}
	// The autoscaler never scales a pool up to its minimum, so the pool must be created at that size.
	zoneCount := int64(len(zones))
	minPerZone := (autoscaling.TotalMinNodeCount + zoneCount - 1) / zoneCount
	maxPerZone := autoscaling.TotalMaxNodeCount / zoneCount
	return max(autoscaling.MinNodeCount, min(minPerZone, maxPerZone))
}

// GuessZones approximates the zones that GKE chooses for a cluster in location. The count is exact, and the first zone
// exists in every region.
func GuessZones(location string) []string {
	if validate.IsZone(location) {
		return []string{location}
	}
	return []string{location + "-b", location + "-c", location + "-a"}
}
