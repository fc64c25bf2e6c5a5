package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestTakeoverFromOpenTofu(t *testing.T) {
	t.Parallel()
	s := startStack(t, testenv.FormatAttachedStackFile(zone, ""))
	config, err := os.ReadFile("../bench/pools.tf")
	require.NoError(t, err)
	s.shell.writeFile("main.tf", config)
	s.shell.runCommand("tofu", "init")
	s.shell.runCommand("tofu", "apply", "-auto-approve", "-var=pools=1")
	const tofuPool = "tofu-0"
	require.NoError(t, s.env.Cloud.ResizePool(tofuPool, 3))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, CPU: "1500m", MaxUnavailable: "0"})
	s.cloud.discardWrites()

	s.setPools(formatWebPool("a", "replaces: tofu-1"))
	s.pulumi.requirePreviewError(`replaces: the cluster has no pool "tofu-1"; did you mean "tofu-0"?`)
	s.setPools(formatWebPool("a", "replaces: "+tofuPool, shortDrainTimeout))
	requireOutputContains(t, s.pulumi.requireUpError("PodDisruptionBudget default/app"), "4 pods on 3 nodes of tofu-0")
	assert.True(t, s.cloud.requirePool("tofu").Autoscaling.Enabled)
	s.kube.assertNoLeftoverChanges()

	s.kube.runKubectl("patch", "pdb", "app", "-p", `{"spec":{"maxUnavailable":1}}`)
	s.setPools(formatWebPool("a", "replaces: "+tofuPool))
	requireOutputContains(t, s.pulumi.runUp(), "its owner can delete it now")
	for _, event := range s.env.Cloud.Events() {
		assert.NotEqual(t, clusterKind, event.Kind, "none of the cluster's settings is changed")
	}
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents(), "the old pool is not deleted")
	assert.Len(t, s.kube.listPoolNodes(s.cloud.requirePool("web").Name), 3)
	s.requireNoChanges()

	s.shell.runCommand("tofu", "apply", "-auto-approve", "-var=pools=0")
	s.setPools(formatWebPool("b", "replaces: "+tofuPool))
	s.pulumi.runUp()
	assert.Len(t, s.env.Cloud.Pools(), 1)
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
}
