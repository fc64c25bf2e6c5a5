package gke

import (
	"errors"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gkeapi "google.golang.org/api/container/v1"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/validate"
)

// parseSettings decodes the provider's inputs from the entries of a YAML flow mapping, in which UNKNOWN stands for a
// preview's placeholder.
func parseSettings(t *testing.T, entries string) gkepolicy.ClusterSettings {
	t.Helper()
	var properties map[string]any
	entries = strings.ReplaceAll(entries, "UNKNOWN", plugin.UnknownStringValue)
	require.NoError(t, yaml.Unmarshal([]byte("{"+entries+"}"), &properties))
	inputs, err := engine.DecodeProperties[clusterInputs](properties)
	require.NoError(t, err)
	return inputs.toSettings()
}

func TestInputsThatRecreateNodesAreRejected(t *testing.T) {
	const allEnabled = `addonsConfig: {dnsCacheConfig: {enabled: true}}, enableShieldedNodes: true,
      enableIntranodeVisibility: true, nodePoolDefaults: {nodeConfigDefaults: {gcfsConfig: {enabled: true},
      containerdConfig: {privateRegistryAccessConfig: {enabled: true}}}}`
	allDisabled := strings.ReplaceAll(allEnabled, "true", "false")
	enabledCluster := &gkeapi.Cluster{
		AddonsConfig:  &gkeapi.AddonsConfig{DnsCacheConfig: &gkeapi.DnsCacheConfig{Enabled: true}},
		ShieldedNodes: &gkeapi.ShieldedNodes{Enabled: true},
		NetworkConfig: &gkeapi.NetworkConfig{EnableIntraNodeVisibility: true},
		NodePoolDefaults: &gkeapi.NodePoolDefaults{NodeConfigDefaults: &gkeapi.NodeConfigDefaults{
			GcfsConfig: &gkeapi.GcfsConfig{Enabled: true},
			ContainerdConfig: &gkeapi.ContainerdConfig{
				PrivateRegistryAccessConfig: &gkeapi.PrivateRegistryAccessConfig{Enabled: true},
			},
		}},
	}
	for _, test := range []struct {
		name                 string
		cluster              *gkeapi.Cluster
		inputs               string
		expectedProblemCount int
	}{
		{"enabling", &gkeapi.Cluster{}, allEnabled, 5},
		{"disabling", enabledCluster, allDisabled, 5},
		{"already enabled", enabledCluster, allEnabled, 0},
		{"already disabled", &gkeapi.Cluster{}, allDisabled, 0},
		{"no inputs", enabledCluster, "", 0},
		{"unknown values", enabledCluster, strings.ReplaceAll(allEnabled, "true", "UNKNOWN"), 0},
		{"unknown blocks", enabledCluster, "addonsConfig: UNKNOWN, nodePoolDefaults: {nodeConfigDefaults: UNKNOWN}", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			update := gkepolicy.ClusterUpdate{Cluster: test.cluster, Sent: parseSettings(t, test.inputs)}
			err := gkepolicy.CheckClusterUpdate(update, nil)
			if test.expectedProblemCount == 0 {
				require.NoError(t, err)
				return
			}
			invalid, ok := errors.AsType[*validate.Error](err)
			require.True(t, ok, "unexpected error: %v", err)
			assert.Len(t, invalid.Problems, test.expectedProblemCount)
		})
	}
}

func TestInputChangesCauseWarnings(t *testing.T) {
	formatNetworks := func(blocks string) string {
		return "masterAuthorizedNetworksConfig: {cidrBlocks: [" + blocks + "]}"
	}
	formatGroup := func(group string) string { return "authenticatorGroupsConfig: {securityGroup: " + group + "}" }
	const publicEndpoint = "privateClusterConfig: {enablePrivateEndpoint: false}"
	const privateEndpoint = "privateClusterConfig: {enablePrivateEndpoint: true}"
	for _, test := range []struct{ previous, desired, expectedOption string }{
		{formatNetworks("{cidrBlock: a}, {cidrBlock: b}"), formatNetworks("{cidrBlock: b}"), "authorizedNetworks"},
		{formatNetworks("{cidrBlock: a}"), formatNetworks("{cidrBlock: b}, {cidrBlock: a}"), ""},
		{formatNetworks("{cidrBlock: a}"), formatNetworks("UNKNOWN"), "authorizedNetworks"},
		{publicEndpoint, privateEndpoint, "privateEndpoint"},
		{privateEndpoint, privateEndpoint, ""},
		{"databaseEncryption: {keyName: a}", "databaseEncryption: {keyName: b}", "secretsKmsKey"},
		{"databaseEncryption: {keyName: a}", "databaseEncryption: UNKNOWN", "secretsKmsKey"},
		{"databaseEncryption: {keyName: a}", "", ""},
		{"", "databaseEncryption: {keyName: b}", ""},
		{"minMasterVersion: '1.34'", "", ""},
		{"minMasterVersion: '1.34'", "minMasterVersion: UNKNOWN", "version"},
		{formatGroup("a"), formatGroup("b"), "rbacSecurityGroup"},
		{"", formatGroup("b"), ""},
		{
			"verticalPodAutoscaling: {enabled: true}", "verticalPodAutoscaling: {enabled: false}",
			"addons.verticalPodAutoscaling",
		},
		{
			"addonsConfig: {gkeBackupAgentConfig: {enabled: true}}",
			"addonsConfig: {gkeBackupAgentConfig: {enabled: false}}", "addons.backup",
		},
		{
			"addonsConfig: {configConnectorConfig: {enabled: true}}",
			"addonsConfig: {configConnectorConfig: {enabled: false}}", "addons.configConnector",
		},
		{"", "dnsConfig: {clusterDns: CLOUD_DNS}", "cloudDns"},
	} {
		t.Run(test.previous+" to "+test.desired, func(t *testing.T) {
			var options []string
			previous, desired := parseSettings(t, test.previous), parseSettings(t, test.desired)
			for _, warning := range gkepolicy.ListUpdateWarnings(previous, desired) {
				option, _, _ := strings.Cut(warning, ":")
				options = append(options, option)
			}
			assert.Equal(t, test.expectedOption, strings.Join(options, ", "))
		})
	}
}

func TestInputOfWrongTypeIsDecodingError(t *testing.T) {
	_, err := engine.DecodeProperties[clusterInputs](map[string]any{"addonsConfig": "not a placeholder"})
	require.Error(t, err)
}
