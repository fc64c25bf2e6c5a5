package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/rancher"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// formatRancherConfig returns a stack file that registers an existing cluster with Rancher.
func formatRancherConfig(options string) string {
	return testenv.FormatAttachedStackFile(zone, formatWebPool("a"), "poolshift:rancher: {"+options+"}")
}

// The other Rancher tests use the default plugin version and the newest server version.
func TestRancherVersionCompatibility(t *testing.T) {
	t.Parallel()
	s := startStack(t, formatRancherConfig(""))
	s.assertConfigRejected(formatRancherConfig("mode: hosted, pluginVersion: 11.0.0"),
		"pluginVersion: 11.0.0 cannot create a credential on Rancher v"+rancher.NewestVersion)
	s.env.Rancher.SetVersion("2.12.0")
	s.assertConfigRejected(formatRancherConfig("pluginVersion: 9.2.0"),
		"pluginVersion: 9.2.0 is incompatible with Rancher v2.12.0")

	s.env.Rancher.SetVersion("2.11.0")
	s.setConfig(formatRancherConfig("mode: hosted, pluginVersion: 9.2.0"))
	s.pulumi.runUp()
	s.env.Rancher.SetVersion("2.12.0")
	s.pulumi.requireError([]string{"refresh", "--yes", "--skip-preview"}, "rkeK8sSystemImage")

	s.cloud.discardWrites()
	s.setConfig(formatRancherConfig("mode: hosted"))
	s.pulumi.runUp()
	for _, version := range []string{"2.11.0", "2.13.0"} {
		s.env.Rancher.SetVersion(version)
		s.pulumi.runUp("--refresh", "--expect-no-changes")
	}
	assert.Empty(t, s.cloud.takeWrites(), "a newer plugin does not register the cluster again")
}

func TestRancherAgentInstallWaitsForCleanupJob(t *testing.T) {
	t.Parallel()
	s := startStack(t, formatRancherConfig(""))
	s.cloud.setFault(cloud.BadManifest, true)
	s.pulumi.requireUpError("applying the agent's manifest")
	s.cloud.setFault(cloud.BadManifest, false)
	s.cloud.setFault(cloud.RancherNewTokens, true)
	s.pulumi.runUp()

	s.cloud.setFault(cloud.RancherSlowCleanup, true)
	s.setPools(formatWebPool("a"))
	s.pulumi.runUp()
	s.setConfig(formatRancherConfig(""))
	update := s.pulumi.startUp()
	update.waitForOutput("waiting for Rancher's cleanup job")
	assert.Empty(t, s.env.Rancher.ListResources("cluster"))
	s.cloud.setFault(cloud.RancherSlowCleanup, false)
	update.requireSuccess()
	requireOutputContains(t, s.kube.runKubectl("-n", "cattle-system", "get", "deployments"), "cattle-cluster-agent")
}

func TestRancherHostedRegistrationTimeout(t *testing.T) {
	t.Parallel()
	const hosted = "mode: hosted, timeout: 6s, credentialId: '" + rancher.SeededCredential + "'"
	s := startStack(t, formatRancherConfig(hosted))
	authorizeNetwork := func(cidr string) {
		s.env.Cloud.EditCluster(func(cluster *container.Cluster) {
			cluster.MasterAuthorizedNetworksConfig = &container.MasterAuthorizedNetworksConfig{
				Enabled: true, CidrBlocks: []*container.CidrBlock{{CidrBlock: cidr}},
			}
		})
	}
	requireClusterID := func() any {
		require.Len(t, s.env.Rancher.ListResources("cluster"), 1)
		return s.env.Rancher.ListResources("cluster")[0]["id"]
	}
	authorizeNetwork("192.0.2.0/24")
	s.pulumi.requireUpError("timeout while waiting")
	firstID := requireClusterID()
	s.pulumi.requireUpError("timeout while waiting")
	secondID := requireClusterID()
	assert.NotEqual(t, firstID, secondID, "a registration that has never been active is replaced")

	authorizeNetwork(cloud.RancherAddress.String() + "/32")
	waitUntil(t, "the Rancher cluster is active", func() bool {
		return s.env.Rancher.ListResources("cluster")[0]["state"] == "active"
	})
	s.pulumi.requireUpError("the cluster has joined Rancher since", "--refresh")
	s.pulumi.runUp("--refresh")
	assert.Equal(t, secondID, requireClusterID(), "a registration that may be in use is kept")
	assert.Zero(t, s.env.Rancher.RejectionCount())

	s.cloud.setFault(cloud.RancherHidden, true)
	s.setConfig(testenv.FormatAttachedStackFile(zone, formatWebPool("b"), "poolshift:rancher: {"+hosted+"}"))
	s.pulumi.requireUpError("is not visible to the API token")
	assert.Len(t, s.env.Cloud.Pools(), 1)
}

func TestRancherModeChangeTakesTwoUpdates(t *testing.T) {
	t.Parallel()
	const hosted = "poolshift:rancher: {mode: hosted, credentialId: '" + rancher.SeededCredential + "'}"
	s := startStack(t, testenv.FormatAttachedStackFile(zone, formatWebPool("a"), "poolshift:rancher: {mode: agent}"))
	s.pulumi.runUp()
	s.assertConfigRejected(testenv.FormatAttachedStackFile(zone, formatWebPool("a"), hosted), "poolshift:rancher.mode",
		"remove poolshift:rancher")
	s.setPools(formatWebPool("a"))
	s.pulumi.runUp()
	s.setConfig(testenv.FormatAttachedStackFile(zone, formatWebPool("a"), hosted))
	s.pulumi.runUp()
	require.Len(t, s.env.Rancher.ListResources("cluster"), 1)
	assert.NotNil(t, s.env.Rancher.ListResources("cluster")[0]["gkeConfig"])
}
