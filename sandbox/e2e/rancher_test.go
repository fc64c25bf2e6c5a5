package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/rancher"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

const membersOption = "members: [{role: cluster-owner, user: u-abc12}, " +
	"{role: cluster-member, group: 'okta_group://sre'}]"

// formatManagedClusterConfig returns a stack file that creates a cluster, and registers it with Rancher unless
// registration is empty.
func formatManagedClusterConfig(pools, registration string) string {
	entries := []string{
		"poolshift:cluster: {name: managed, location: " + zone + ", deletionProtection: false, " +
			"authorizedNetworks: [198.51.100.0/24], nodeServiceAccount: " + testenv.NodeAccount + "}",
		"poolshift:pools: {" + pools + "}",
	}
	if registration != "" {
		entries = append(entries, "poolshift:rancher: {"+registration+"}")
	}
	return testenv.FormatStackFile(entries...)
}

// assertNoSecretLeak asserts that no secret is in logs, in the outputs or in the state files.
func assertNoSecretLeak(s *stack, logs string) {
	s.t.Helper()
	logs += s.pulumi.runCommand("stack", "output", "--json")
	require.NoError(s.t, filepath.WalkDir(s.env.TempPath("state"), func(path string, entry fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); err == nil && !entry.IsDir() {
			logs += string(text)
		}
		return err
	}))
	assert.Contains(s.t, s.pulumi.runCommand("stack", "export", "--show-secrets"), rancher.TokenMarker)
	for _, secret := range []string{rancher.TokenMarker, rancher.APIToken, cloud.KeyMarker, cloud.AdminToken} {
		//nolint:testifylint // NotContains would print all logs and state files.
		assert.False(s.t, strings.Contains(logs, secret), "%s is in the state, a log or an output", secret)
	}
}

func TestPoolChangesDoNotUpdateRancher(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"agent", "hosted"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			registration := "mode: " + mode + ", " + membersOption
			s := startStack(t, formatManagedClusterConfig(formatWebPool("a"), ""))
			requireOutputContains(t, s.pulumi.runUp(), clusterDisplayType)
			assert.Subset(t, s.cloud.takeWrittenKinds(), []string{clusterKind, poolKind})

			s.setConfig(formatManagedClusterConfig(formatWebPool("a"), registration))
			s.cloud.setFault(cloud.RancherDown, true)
			logs := s.pulumi.requirePreviewError("calling Rancher at https://", "503")
			s.cloud.setFault(cloud.RancherDown, false)
			if mode == "agent" {
				s.cloud.setFault(cloud.BadManifest, true)
				logs += s.pulumi.requireUpError("applying the agent's manifest", "cattle-cluster-agent",
					"the next `pulumi up` tries again")
				s.cloud.setFault(cloud.BadManifest, false)
			}
			logs += s.pulumi.runUp("--diff")
			assert.NotSubset(t, s.cloud.takeWrittenKinds(), []string{poolKind})
			rancherCluster := s.env.Rancher.ListResources("cluster")[0]
			assert.Equal(t, "active", rancherCluster["state"])
			assert.Equal(t, rancherCluster["id"], s.pulumi.getOutputs().Rancher.ClusterID)
			assert.Len(t, s.env.Rancher.ListResources("clusterRoleTemplateBinding"), 2)
			s.requireNoChanges("--refresh")

			const jobs = ", jobs: {machineType: e2-standard-2}"
			for _, pools := range []string{formatWebPool("a") + jobs, formatWebPool("b", "labels: {tier: web}")} {
				s.setConfig(formatManagedClusterConfig(pools, registration))
				output := s.pulumi.runUp()
				logs += output
				assert.NotContains(t, output, rancherTypePrefix, "no step on a Rancher resource")
				assert.NotContains(t, output, clusterDisplayType)
				assert.Equal(t, []string{poolKind}, s.cloud.takeWrittenKinds())
			}
			if mode == "hosted" {
				logs += testHostedMode(s, registration)
			}
			assertNoSecretLeak(s, logs)
			assert.Zero(t, s.env.Rancher.RejectionCount())

			s.setConfig(formatManagedClusterConfig(formatWebPool("b", "labels: {tier: web}"), ""))
			s.pulumi.runUp()
			assert.Empty(t, s.env.Rancher.ListResources("cluster"))
			assert.False(t, slices.ContainsFunc(s.cloud.takeWrittenKinds(), func(kind string) bool {
				return kind == poolKind || kind == clusterKind
			}))
		})
	}
}

// testHostedMode tests key rotation and pool lists that Rancher stores, and returns the output of its updates.
func testHostedMode(s *stack, registration string) (logs string) {
	pools := formatWebPool("b", "labels: {tier: web}")
	s.setConfig(formatManagedClusterConfig(pools, registration+", keyToken: second, name: renamed"))
	logs = s.pulumi.runUp("--diff")
	assert.Equal(s.t, []string{"create service-account-key", "delete service-account-key"}, s.cloud.takeLifecycleEvents(),
		"the credential is updated in place")
	requireOutputContains(s.t, logs, "rancher2:index/cloudCredential:CloudCredential: (update)")

	s.cloud.setFault(cloud.RancherUISave, true)
	waitUntil(s.t, "Rancher stores a pool list", func() bool {
		return s.env.Rancher.ListResources("cluster")[0]["gkeConfig"].(map[string]any)["nodePools"] != nil
	})
	s.setConfig(formatManagedClusterConfig(formatWebPool("c"), registration+", keyToken: second"))
	logs += s.pulumi.requireUpError("stores its own pool list", "kubectl patch clusters.management.cattle.io c-")
	assert.Empty(s.t, s.cloud.takeWrites())

	// The rejection prevents this: Rancher deletes any pool that is not in its list.
	s.cloud.addPool(&container.NodePool{Name: "unlisted"})
	waitUntil(s.t, "Rancher deletes the unlisted pool", func() bool { return len(s.env.Cloud.Pools()) == 1 })
	s.cloud.setFault(cloud.RancherUISave, false)

	s.setConfig(formatManagedClusterConfig(pools+", jobs: {machineType: e2-standard-2}",
		registration+", keyToken: second"))
	s.pulumi.runUp()
	s.cloud.setFault(cloud.RancherUISave, true)
	s.setConfig(formatManagedClusterConfig(pools, registration+", keyToken: second"))
	s.cloud.discardWrites()
	logs += s.pulumi.requireUpError("stores its own pool list")
	assert.Empty(s.t, s.cloud.takeWrites())
	s.cloud.setFault(cloud.RancherUISave, false)
	s.pulumi.runUp()
	s.cloud.discardWrites()
	return logs
}

func TestRancherRejectsUnsupportedClusterAndUnknownCA(t *testing.T) {
	t.Parallel()
	const rancherEntry = "poolshift:rancher: {mode: hosted, credentialId: '" + rancher.SeededCredential + "'}"
	s := startStack(t, testenv.FormatAttachedStackFile(zone, formatWebPool("a"), rancherEntry), withoutKubernetes)
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.Locations = []string{zone, "europe-west1-c"} })
	s.pulumi.requirePreviewError("zonal cluster with extra zones", "mode: agent")
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.Locations = []string{zone} })
	s.pulumi.runUp()
	assert.Equal(t, "active", s.env.Rancher.ListResources("cluster")[0]["state"])

	s.shell.setEnv("RANCHER_CA_CERTS", "")
	// With several new pools, the first one's hook runs while the program is still registering the others.
	const addedPools = ", batch: {machineType: e2-small}, jobs: {machineType: e2-small}, tools: {machineType: e2-small}"
	s.setConfig(testenv.FormatAttachedStackFile(zone, formatWebPool("a")+addedPools, rancherEntry))
	s.pulumi.requirePreviewError("certificate signed by unknown authority", "rancher2:caCerts")
}

// This is the positive control for TestPoolChangesDoNotUpdateRancher: if the Rancher resource lists the pools, adding
// one updates that resource.
func TestPoolsListedInRancherUpdateItsCluster(t *testing.T) {
	t.Parallel()
	s := startStack(t, testenv.FormatAttachedStackFile(zone, ""), withoutKubernetes, withTestProgram)
	writeClusterResource := func(description string, imported bool, names ...string) {
		var pools []map[string]any
		for _, name := range names {
			pools = append(pools, map[string]any{
				"name": name, "initialNodeCount": 1, "version": "1.34", "maxPodsConstraint": 110,
			})
		}
		resourceName := "provisioned"
		if imported {
			resourceName = "imported"
		}
		inputs := map[string]any{
			"name": "shared", "description": description, "gkeConfigV2": map[string]any{
				"name": "shared", "projectId": testenv.DefaultProject, "zone": zone,
				"googleCredentialSecret": rancher.SeededCredential,
				"imported":               imported, "nodePools": pools,
			},
		}
		s.shell.writeJSON(rawResourcesFile,
			[]rawResource{{Type: "rancher2:index/cluster:Cluster", Name: resourceName, Inputs: inputs}})
	}
	writeClusterResource("first", false, "one")
	s.pulumi.runUp()
	s.cloud.discardWrites()
	writeClusterResource("first", false, "one", "two")
	requireOutputContains(t, s.pulumi.runUp(), rancherTypePrefix)
	assert.Contains(t, s.cloud.takeWrittenKinds(), "rancher-cluster")

	// Like Rancher, the sandbox rejects a second registration, and any update of an imported cluster.
	writeClusterResource("first", true)
	s.pulumi.requireUpError("not unique")
	s.pulumi.runCommand(destroyArgs...)
	s.pulumi.runUp()
	writeClusterResource("second", true)
	s.pulumi.requireUpError("422", "must have at least one node pool")
}
