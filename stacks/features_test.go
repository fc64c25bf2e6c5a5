package stacks_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
)

func findPool(t *testing.T, result *mocks.Result, key string) mocks.Resource {
	t.Helper()
	pools := result.OfType(mocks.NodePool)
	i := slices.IndexFunc(pools, func(pool mocks.Resource) bool {
		return strings.HasPrefix(pool.Input("name").(string), key+"-")
	})
	require.GreaterOrEqual(t, i, 0, key)
	return pools[i]
}

func assertInputs(t *testing.T, resource mocks.Resource, expectedByPath map[string]any) {
	t.Helper()
	for path, expected := range expectedByPath {
		assert.Equal(t, expected, resource.Input(path), path)
	}
}

func TestPoolDefaultsEqualExplicitOptions(t *testing.T) {
	var stack mocks.Stack
	explicit := requireUp(t, &stack, cluster, `poolshift:pools: {
      plain: {machineType: e2-small, spot: true, labels: {a: b}, tags: [x], autoscaling: {min: 1, max: 5}},
      own: {machineType: e2-medium, labels: {a: b, c: d}, tags: [z], nodeCount: 2},
      blank: {machineType: e2-small, preemptible: true, tags: [x], autoscaling: {totalMax: 9}}}`)
	inherited := requireUp(t, &stack, cluster,
		`poolshift:poolDefaults: {machineType: e2-small, spot: true, labels: {a: b}, tags: [x],
      autoscaling: {min: 1, max: 5}}`,
		`poolshift:pools: {plain: , own: {machineType: e2-medium, spot: false, labels: {c: d}, tags: [z], nodeCount: 2},
      blank: {preemptible: true, labels: , autoscaling: {totalMax: 9}}}`)
	assert.Empty(t, inherited.Rotated)
	for _, key := range []string{"plain", "own", "blank"} {
		expected, actual := findPool(t, explicit, key), findPool(t, inherited, key)
		for _, path := range []string{"nodeConfig", "autoscaling", "nodeCount"} {
			assert.Equal(t, expected.Input(path), actual.Input(path), "%s: %s", key, path)
		}
	}
}

func TestSecretPoolDefaultsStaySecret(t *testing.T) {
	result := requireUp(t, &mocks.Stack{SecretKeys: []string{"poolshift:poolDefaults"}},
		cluster, web, "poolshift:poolDefaults: {metadata: {key: hunter2}}")
	assert.True(t, findPool(t, result, "web").IsSecret("nodeConfig.metadata.key"))
}

func TestInvalidPoolDefaultIsReportedOnce(t *testing.T) {
	_, err := runUp(t, &mocks.Stack{}, cluster,
		"poolshift:pools: "+formatEntries(5, "{machineType: e2-small}"), "poolshift:poolDefaults: {diskSizeGb: 5}")
	require.Error(t, err)
	assert.Equal(t, 1, strings.Count(err.Error(), "diskSizeGb"), err)
}

func TestExtraFieldsReachProviderAndHash(t *testing.T) {
	var stack mocks.Stack
	updateExtra := func(nodeConfig, vmFields string) *mocks.Result {
		return requireUp(t, &stack, formatCluster("extra: {addonsConfig: {statefulHaConfig: {enabled: true}}}"),
			formatPool("extra: {nodeConfig: {"+nodeConfig+"}}"), formatVM("extra: {"+vmFields+"}"))
	}
	requireUp(t, &stack, cluster, web, formatVM(""))
	assert.Empty(t, updateExtra("", "hostname: ").Rotated)

	result := updateExtra("advancedMachineFeatures: {threadsPerCore: 1}", "canIpForward: true")
	assert.ElementsMatch(t, []string{"web", "ml"}, result.Rotated)
	assertInputs(t, findPool(t, result, "web"), map[string]any{
		"nodeConfig.advancedMachineFeatures": map[string]any{"threadsPerCore": 1.0},
		"nodeConfig.machineType":             "e2-standard-4",
	})
	assert.Equal(t, true, result.OfType(mocks.Instance)[0].Input("canIpForward"))
	assert.Equal(t, true, result.OfType(mocks.Cluster)[0].Input("addonsConfig.statefulHaConfig.enabled"))

	result = updateExtra("advancedMachineFeatures: {threadsPerCore: '1'}", "canIpForward: 'yes'")
	assert.Empty(t, result.Rotated)
	result = updateExtra("advancedMachineFeatures: {threadsPerCore: 2}", "canIpForward: true")
	assert.Equal(t, []string{"web"}, result.Rotated)
}

func TestProductionOptionsReachProvider(t *testing.T) {
	var stack mocks.Stack
	result := requireUp(t, &stack,
		formatPool("kubelet: {readOnlyPort: false}, imageStreaming: true"),
		formatNetwork("webhookPorts: [9443, 8443]"),
		formatCluster("autoscalingProfile: optimize_utilization, notificationTopic: projects/p/topics/t, "+
			"securityPosture: basic, cloudDns: true, registryProjects: acme-images"))
	gke := result.OfType(mocks.Cluster)[0]
	assertInputs(t, gke, map[string]any{
		"clusterAutoscaling.autoscalingProfile": "OPTIMIZE_UTILIZATION",
		"notificationConfig.pubsub.topic":       "projects/p/topics/t",
		"securityPostureConfig.mode":            "BASIC",
		"dnsConfig.clusterDns":                  "CLOUD_DNS",
	})
	assertInputs(t, findPool(t, result, "web"), map[string]any{
		"nodeConfig.kubeletConfig.insecureKubeletReadonlyPortEnabled": "FALSE",
		"nodeConfig.kubeletConfig.cpuCfsQuota":                        true,
	})
	assertInputs(t, result.OfType(firewallType)[0], map[string]any{
		"allows[0].ports": []any{"8443", "9443"},
		"sourceRanges":    []any{gke.Input("privateClusterConfig.masterIpv4CidrBlock")},
	})
	var grantedRoles, enabledAPIs []any
	for _, grant := range result.OfType("gcp:projects/iAMMember:IAMMember") {
		if grant.Input("project") == "acme-images" {
			grantedRoles = append(grantedRoles, grant.Input("role"))
		}
	}
	for _, service := range result.OfType(serviceType) {
		enabledAPIs = append(enabledAPIs, service.Input("service"))
	}
	assert.ElementsMatch(t,
		[]any{"roles/artifactregistry.reader", "roles/serviceusage.serviceUsageConsumer"}, grantedRoles)
	assert.Subset(t, enabledAPIs,
		[]any{"dns.googleapis.com", "containersecurity.googleapis.com", "containerfilesystem.googleapis.com"})

	// The provider would not reset these fields if they were omitted.
	assertInputs(t, requireUp(t, &stack, cluster, web).OfType(mocks.Cluster)[0], map[string]any{
		"clusterAutoscaling.autoscalingProfile": "BALANCED",
		"notificationConfig.pubsub.enabled":     false,
		"dnsConfig.clusterDns":                  "PLATFORM_DEFAULT",
	})
}

func TestFirewallAllowsRancherWebhookForPrivateNodes(t *testing.T) {
	var stack mocks.Stack
	for range 2 {
		rules := requireUp(t, &stack, cluster, web, "poolshift:rancher:").OfType(firewallType)
		require.Len(t, rules, 1)
		assert.Equal(t, []any{"9443"}, rules[0].Input("allows[0].ports"))
	}
	public := requireUp(t, &mocks.Stack{}, formatCluster("privateNodes: false"), web, "poolshift:rancher:")
	assert.Empty(t, public.OfType(firewallType))
}
