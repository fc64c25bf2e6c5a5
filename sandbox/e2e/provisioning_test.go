package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// existingAccountOption sets an existing node account, so that the test does not wait for one to be created.
const existingAccountOption = "nodeServiceAccount: " + testenv.NodeAccount

func TestFailedClusterCreateIsRetried(t *testing.T) {
	t.Parallel()
	s := startStack(t, formatClusterConfig(""), withoutKubernetes)
	s.cloud.setFault(cloud.LateAccounts, true)
	s.pulumi.requireUpError("serviceaccount")
	s.cloud.setFault(cloud.LateAccounts, false)

	s.cloud.setFault(cloud.Stockout, true)
	s.pulumi.requireUpError("GCE_STOCKOUT")
	s.cloud.setFault(cloud.Stockout, false)
	require.Equal(t, "ERROR", s.cloud.getCluster().Status)
	s.cloud.discardWrites()

	// A cluster with the same name is never deleted if it has another owner or has a pool that was added later.
	ownershipMarker := s.cloud.getCluster().Description
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.Description = "Made by Poolshift, for another" })
	s.pulumi.requireUpError("name: cluster own in " + zone + " already")
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.Description = ownershipMarker })
	s.assertConfigAccepted(formatClusterConfig(""), "the update first deletes the cluster own")
	assert.Empty(t, s.cloud.takeWrites())

	s.pulumi.runUp()
	assert.Equal(t, []string{"delete cluster", "create cluster", "delete pool", "create pool"},
		s.cloud.takeLifecycleEvents())

	s.pulumi.deleteFromState("gcp:container/cluster:Cluster::main")
	s.pulumi.requireUpError("name: cluster own in " + zone + " already")
	assert.Empty(t, s.cloud.takeWrites())
}

func TestClusterEditsFollowGKEConstraints(t *testing.T) {
	t.Parallel()
	const noBalancing = existingAccountOption + ", addons: {httpLoadBalancing: false}"
	s := startStack(t, formatClusterConfig(noBalancing), withoutKubernetes)
	s.pulumi.runUp()

	s.cloud.setFault(cloud.NewerPlugin, true)
	s.setConfig(formatClusterConfig(existingAccountOption + ", authorizedNetworks: [198.51.100.0/24]"))
	s.pulumi.runUp()
	assert.True(t, s.cloud.getCluster().ControlPlaneEndpointsConfig.DnsEndpointConfig.AllowExternalTraffic)
	s.assertConfigRejected(formatClusterConfig(noBalancing), "addons.httpLoadBalancing: before GKE 1.36")

	network := s.cloud.getCluster().Network
	s.pulumi.runCommand("stack", "init", "second")
	secondConfig := formatClusterConfig(existingAccountOption, "gcp:project: "+testenv.DefaultProject,
		"poolshift:network: {existing: {network: "+network+", subnetwork: other}}")
	s.shell.writeFile("Pulumi.second.yaml", []byte(strings.Replace(secondConfig, "name: own", "name: second", 1)))
	s.pulumi.requireUpError("controlPlaneRange: overlaps the range of cluster own")
	assert.Len(t, s.env.Cloud.Clusters(), 1)
}

func TestRotationWithRetiredVersionOrPolicyDenial(t *testing.T) {
	t.Parallel()
	formatPool := func(version, options string) string {
		return "web: {machineType: e2-small, version: '" + version +
			"', autoscaling: {min: 1, max: 2}, rotation: {schedule: daily}, " + options + "}"
	}
	s := startStack(t, testenv.FormatAttachedStackFile(zone, formatPool("1.33.1-gke.100", "")))
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-01T12:00:00Z")
	s.pulumi.runUp()
	s.cloud.discardWrites()

	s.cloud.setFault(cloud.RetiredPatches, true)
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-02T12:00:00Z")
	assert.NotContains(t, s.pulumi.requireUpError("version: GKE does not offer 1.33.1-gke.100"), sdkErrorPrefix)
	assert.Empty(t, s.cloud.takeWrites())

	s.cloud.setFault(cloud.PolicyRefusal, true)
	s.setPools(formatPool("1.33", ""))
	s.pulumi.requireUpError("denied by an organization policy")
	s.cloud.setFault(cloud.PolicyRefusal, false)
	s.pulumi.runUp()
	s.cloud.requirePool("web")
}

func TestServiceAccountCreatesVMFromNonUEFIImage(t *testing.T) {
	t.Parallel()
	formatLegacyImageConfig := func(options string) string {
		return strings.Replace(formatVMConfig("machineType: e2-small, "+options), "debian-12", "legacy", 1)
	}
	s := startStack(t, formatLegacyImageConfig(""), withoutKubernetes)
	const deployer = "serviceAccount:deployer@" + testenv.DefaultProject + ".iam.gserviceaccount.com"
	s.env.Cloud.GrantRole(testenv.DefaultProject, "roles/owner", deployer)
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", s.env.Cloud.IssueMemberToken(deployer))
	s.pulumi.requireUpError("UEFI")
	s.setConfig(formatLegacyImageConfig("secureBoot: false"))
	s.pulumi.runUp()
	s.cloud.requireVM()
	s.requireNoChanges("--refresh")
}

func TestExampleStacksDeployWithNoDiff(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("../../examples/stacks/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	// Only the beta edition of Google's provider supports this block. pulumi-gcp wraps that edition, but the sandbox
	// does not have it.
	betaOnlyBlock := regexp.MustCompile(`(?m)^ +sandboxConfig: .*\n`)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			s := startStack(t, betaOnlyBlock.ReplaceAllString(readStackFile(t, path), ""), withoutKubernetes)
			s.pulumi.runUp()
			assert.Len(t, s.env.Cloud.Pools(), len(s.pulumi.getOutputs().Pools))
			s.requireNoChanges("--refresh")
		})
	}
}
