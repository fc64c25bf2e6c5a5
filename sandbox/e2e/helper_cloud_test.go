package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// poolRotationEvents are the lifecycle events of one rotation of one pool.
var poolRotationEvents = []string{"create pool", "delete pool"}

// cloudHelper queries the simulated Google Cloud, and injects faults into it.
type cloudHelper struct {
	t   *testing.T
	env *testenv.Environment
	// takenEventCount is the number of events that takeWrites has returned.
	takenEventCount int
}

func (h *cloudHelper) setFault(name string, enabled bool) {
	h.t.Helper()
	require.NoError(h.t, h.env.Cloud.SetFault(name, enabled))
}

// takeWrites returns the writes that no earlier call has taken or discarded.
func (h *cloudHelper) takeWrites() []cloud.Event {
	events := h.env.Cloud.Events()[h.takenEventCount:]
	h.takenEventCount += len(events)
	return events
}

func (h *cloudHelper) discardWrites() { h.takeWrites() }

// takeLifecycleEvents takes the writes, and formats the creates and deletes among them, such as "create pool".
func (h *cloudHelper) takeLifecycleEvents() (events []string) {
	for _, event := range h.takeWrites() {
		if event.Action != cloud.Update {
			events = append(events, event.Action+" "+event.Kind)
		}
	}
	return events
}

// takeWrittenKinds takes the writes, and returns their distinct resource kinds, sorted.
func (h *cloudHelper) takeWrittenKinds() (kinds []string) {
	for _, event := range h.takeWrites() {
		kinds = append(kinds, event.Kind)
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// takeWriteDetails takes the writes, and returns the Detail of each.
func (h *cloudHelper) takeWriteDetails() (details []string) {
	for _, event := range h.takeWrites() {
		details = append(details, event.Detail)
	}
	return details
}

// countPeakPools returns the highest number of pools that have existed at the same time.
func (h *cloudHelper) countPeakPools() (peak int) {
	poolCount := 0
	for _, event := range h.env.Cloud.Events() {
		if event.Kind == poolKind {
			poolCount += map[string]int{cloud.Create: 1, cloud.Delete: -1}[event.Action]
			peak = max(peak, poolCount)
		}
	}
	return peak
}

func (h *cloudHelper) countDeletedNodes() int {
	return countMatches(h.env.Cloud.Events(), func(event cloud.Event) bool { return event.Detail == cloud.NodeDeleted })
}

// getCluster returns the first cluster.
func (h *cloudHelper) getCluster() *container.Cluster { return h.env.Cloud.Clusters()[0].API }

// listPools returns the generations of the pool with the given key, oldest first.
func (h *cloudHelper) listPools(key string) []*container.NodePool {
	return slices.DeleteFunc(h.getCluster().NodePools, func(pool *container.NodePool) bool {
		return !strings.HasPrefix(pool.Name, key+"-")
	})
}

// requirePool requires key to have exactly one pool, with status RUNNING, and returns it.
func (h *cloudHelper) requirePool(key string) *container.NodePool {
	h.t.Helper()
	pools := h.listPools(key)
	require.Len(h.t, pools, 1, "%v", h.env.Cloud.Pools())
	require.Equal(h.t, "RUNNING", pools[0].Status)
	return pools[0]
}

func (h *cloudHelper) hasPoolWithStatus(status string) bool {
	return slices.ContainsFunc(h.env.Cloud.Pools(), func(pool cloud.Pool) bool { return pool.Status == status })
}

// addPool creates a pool in the first cluster, outside Pulumi.
func (h *cloudHelper) addPool(pool *container.NodePool) {
	h.t.Helper()
	require.NoError(h.t, h.env.Cloud.AddPool(h.getCluster().Id, pool))
}

// addLabeledPool creates a pool with one node in each zone, which withPool(name) selects.
func (h *cloudHelper) addLabeledPool(name, machineType string) {
	h.t.Helper()
	diskType := "pd-balanced"
	if strings.HasPrefix(machineType, "n4-") {
		diskType = "hyperdisk-balanced"
	}
	h.addPool(&container.NodePool{Name: name, InitialNodeCount: 1, Config: &container.NodeConfig{
		MachineType: machineType, DiskType: diskType, Labels: map[string]string{"poolshift.io/pool": name},
	}})
}

// requireVM requires exactly one VM to exist, and returns it.
func (h *cloudHelper) requireVM() compute.Instance {
	h.t.Helper()
	instances := cloud.ListResources[compute.Instance](h.env.Cloud)
	require.Len(h.t, instances, 1)
	return instances[0]
}

func (h *cloudHelper) listBootDisks() []compute.Disk {
	disks := cloud.ListResources[compute.Disk](h.env.Cloud)
	return slices.DeleteFunc(disks, func(disk compute.Disk) bool { return disk.SourceImage == "" })
}

func (h *cloudHelper) listDataDisks() []compute.Disk {
	disks := cloud.ListResources[compute.Disk](h.env.Cloud)
	return slices.DeleteFunc(disks, func(disk compute.Disk) bool { return disk.SourceImage != "" })
}

// requireSubnet requires exactly one subnet to have purpose in its name, and returns it.
func (h *cloudHelper) requireSubnet(purpose string) compute.Subnetwork {
	h.t.Helper()
	subnets := slices.DeleteFunc(cloud.ListResources[compute.Subnetwork](h.env.Cloud),
		func(subnet compute.Subnetwork) bool {
			return !strings.Contains(subnet.Name, "-"+purpose+"-")
		})
	require.Len(h.t, subnets, 1)
	return subnets[0]
}

// disableDNSEndpoint is an edit for Cloud.EditCluster.
func disableDNSEndpoint(cluster *container.Cluster) {
	cluster.ControlPlaneEndpointsConfig.DnsEndpointConfig.AllowExternalTraffic = false
}
