package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

const retainedPhrase = " was active but is no longer in Pulumi's state, so it will not be deleted"

// recreatePoolInError replaces a pool with one that has the same name and status ERROR.
func recreatePoolInError(s *stack, name string) {
	s.t.Helper()
	require.NoError(s.t, s.env.Cloud.DeletePool(name))
	waitUntil(s.t, "no pool has status STOPPING", func() bool { return !s.cloud.hasPoolWithStatus("STOPPING") })
	s.cloud.setFault(cloud.Stockout, true)
	defer s.cloud.setFault(cloud.Stockout, false)
	s.cloud.addPool(&container.NodePool{
		Name: name, InitialNodeCount: 1, Config: &container.NodeConfig{MachineType: "e2-standard-2"},
	})
	require.True(s.t, s.cloud.hasPoolWithStatus("ERROR"))
}

// downgradeToFirstRelease removes from the state what commit 8599469 did not write.
func downgradeToFirstRelease(resources []map[string]any) []map[string]any {
	for _, resource := range resources {
		if resource["type"] == "poolshift:rotation:Rotation" {
			delete(resource, "outputs")
		}
		for _, side := range []string{"inputs", "outputs"} {
			properties, _ := resource[side].(map[string]any)
			record, _ := properties["input"].(map[string]any)
			delete(record, "draws")
		}
	}
	return resources
}

func TestActiveResourcesOutsideStateAreNotDeleted(t *testing.T) {
	t.Parallel()
	const pool = "{machineType: e2-standard-2, drain: {enabled: false}}"
	formatConfig := func(pools, token string) string {
		return testenv.FormatAttachedStackFile(zone, pools,
			formatVMsEntry(formatVM("machineType: n4-standard-2, rotation: {token: "+token+"}")))
	}
	s := startStack(t, formatConfig("web: "+pool+", jobs: "+pool, "a"), withoutKubernetes)
	s.pulumi.runUp()
	listVMNames := func() (names []string) {
		for _, vm := range cloud.ListResources[compute.Instance](s.env.Cloud) {
			names = append(names, vm.Name)
		}
		return names
	}
	deleteActiveFromState := func() {
		t.Helper()
		active := s.pulumi.getOutputs()
		s.pulumi.deleteFromState("container/nodePool:NodePool::main-web")
		s.pulumi.deleteFromState("compute/instance:Instance::ml")
		// This overwrites the outputs of the pool's and the VM's own components.
		s.pulumi.runCommand("refresh", "--yes", "--skip-preview", "--run-program")
		requireOutputContains(t, s.pulumi.runPreview(), active.Pools["web"].Name+retainedPhrase,
			active.VMs["ml"].Name+retainedPhrase)
		s.cloud.discardWrites()
		s.pulumi.runUp()
		assert.ElementsMatch(t, []string{"create pool", "create vm"}, s.cloud.takeLifecycleEvents())
	}
	deleteActiveFromState()
	s.pulumi.editState(downgradeToFirstRelease)
	deleteActiveFromState()
	retainedVMs := slices.DeleteFunc(listVMNames(), func(name string) bool {
		return name == s.pulumi.getOutputs().VMs["ml"].Name
	})
	require.Len(t, retainedVMs, 2)

	// A VM that started after its create had failed was never active, also in the state format of the first release.
	s.setConfig(formatConfig("web: "+pool+", jobs: "+pool, "b"))
	s.cloud.setFault(cloud.LateVM, true)
	s.pulumi.requireUpError("INTERNAL_ERROR")
	s.cloud.setFault(cloud.LateVM, false)
	require.Len(t, listVMNames(), 4)
	s.pulumi.editState(downgradeToFirstRelease)
	assert.NotContains(t, s.pulumi.runUp(), retainedPhrase)
	assert.ElementsMatch(t, append(retainedVMs, s.pulumi.getOutputs().VMs["ml"].Name), listVMNames())

	// A pool with status ERROR is transferred to another owner: it is removed from the state and the config together.
	recreatePoolInError(s, s.pulumi.getOutputs().Pools["web"].Name)
	s.pulumi.deleteFromState("container/nodePool:NodePool::main-web")
	s.setConfig(formatConfig("jobs: "+pool, "b"))
	s.cloud.discardWrites()
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites())
	assert.Len(t, s.cloud.listPools("web"), 3)
}

// The first release stored no `served` output, and created no RandomId.
func TestReleasedStateSupportsStateDeleteAndDestroy(t *testing.T) {
	t.Parallel()
	s, _ := restoreRecording(t, "vm", runInitialUpdate)
	active := s.cloud.requireVM().Name
	s.pulumi.deleteFromState("compute/instance:Instance::ml")
	requireOutputContains(t, s.pulumi.runPreview(), active+retainedPhrase)

	s, _ = restoreRecording(t, "dev", runInitialUpdate)
	s.pulumi.runCommand(refreshArgs...)
	s.pulumi.runCommand(destroyArgs...)
	assert.Empty(t, s.pulumi.listStoredResources())
	assert.Empty(t, s.env.Cloud.Clusters())
}
