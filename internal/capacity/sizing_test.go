package capacity

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
)

func TestScaleSizes(t *testing.T) {
	newMachine := func(cpus, memoryGiB int64) gcp.MachineType {
		return gcp.MachineType{CPUs: cpus, MemoryMiB: memoryGiB << 10}
	}
	oldMachine := newMachine(4, 16)
	zoneLimit := &container.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 30}
	newTotalLimit := func(minNodes, maxNodes int64) *container.NodePoolAutoscaling {
		return &container.NodePoolAutoscaling{Enabled: true, TotalMinNodeCount: minNodes, TotalMaxNodeCount: maxNodes}
	}
	for _, test := range []struct {
		name        string
		oldSizes    ZoneSizes
		machine     gcp.MachineType
		autoscaling *container.NodePoolAutoscaling
		// expected has a key for each of the new pool's zones.
		expected ZoneSizes
	}{
		{"same machine type", ZoneSizes{"a": 12, "b": 3}, oldMachine, zoneLimit, ZoneSizes{"a": 12, "b": 3}},
		{"empty zone remains empty", ZoneSizes{"a": 1}, oldMachine, zoneLimit, ZoneSizes{"a": 1, "b": 0}},
		{"difference of one is equalized", ZoneSizes{"a": 3, "b": 2}, oldMachine, zoneLimit, ZoneSizes{"a": 3, "b": 3}},
		{
			"total maximum prevents equalizing",
			ZoneSizes{"a": 3, "b": 2}, oldMachine, newTotalLimit(0, 5), ZoneSizes{"a": 3, "b": 2},
		},
		{"machine of half the size", ZoneSizes{"a": 5}, newMachine(2, 8), zoneLimit, ZoneSizes{"a": 10}},
		{"machine of twice the size rounds up", ZoneSizes{"a": 5}, newMachine(8, 32), zoneLimit, ZoneSizes{"a": 3}},
		{"limiting resource applies", ZoneSizes{"a": 5}, newMachine(8, 8), zoneLimit, ZoneSizes{"a": 10}},
		{
			"removed zone's nodes are redistributed",
			ZoneSizes{"a": 2, "b": 2, "c": 6}, oldMachine, zoneLimit, ZoneSizes{"a": 5, "b": 5},
		},
		{"clamped to the zone maximum", ZoneSizes{"a": 40}, oldMachine, zoneLimit, ZoneSizes{"a": 30}},
		{
			"clamped to the total maximum",
			ZoneSizes{"a": 2, "b": 2, "c": 2}, oldMachine, newTotalLimit(0, 4), ZoneSizes{"a": 1, "b": 1, "c": 2},
		},
		{"raised to the total minimum", ZoneSizes{}, oldMachine, newTotalLimit(1, 1), ZoneSizes{"a": 1, "b": 0, "c": 0}},
		{"no autoscaler and no fixed size", ZoneSizes{"a": 9}, oldMachine, nil, ZoneSizes{"a": 9}},
	} {
		t.Run(test.name, func(t *testing.T) {
			old := &container.NodePool{Config: &container.NodeConfig{}}
			pool := &container.NodePool{
				Config: &container.NodeConfig{}, Locations: slices.Sorted(maps.Keys(test.expected)),
				Autoscaling: test.autoscaling, InitialNodeCount: 2,
			}
			assert.Equal(t, test.expected, scaleSizes(test.oldSizes, old, oldMachine, pool, test.machine))
		})
	}
}
