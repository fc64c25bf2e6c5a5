package stacks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/vm"
)

// listGatedURNs returns the URNs of the custom resources under the component with the type token componentType, or of
// the whole stack if that is empty. It omits providers and enabled APIs, which are registered before any check.
func listGatedURNs(result *mocks.Result, componentType string) (urns []string) {
	for _, resource := range result.Resources {
		isExempt := resource.Type == serviceType || strings.HasPrefix(resource.Type, "pulumi:providers:")
		isInScope := componentType == "" || strings.Contains(resource.URN, "::"+componentType+"$")
		if resource.Options.GetCustom() && isInScope && !isExempt {
			urns = append(urns, resource.URN)
		}
	}
	return urns
}

// The configs enable every option that adds a resource, so a resource with no input that passes through a gate.Gate
// fails this test.
func TestRejectedEditRegistersNoCustomResource(t *testing.T) {
	const (
		registryOptions = "registryProjects: [acme-images]"
		firewallOptions = "iapSsh: true, webhookPorts: [8443]"
		sharedVPC       = "existing: {network: shared, subnetwork: gke, hostProject: host-project, podRange: pods}"
		addressOptions  = "privateAddress: static, publicAddress: static"
		members         = "members: [{role: cluster-owner, user: u-1}]"
		hosted          = members + ", mode: hosted, egressRanges: 198.51.100.0/24"
	)
	ownedCluster, attachedCluster := formatCluster(registryOptions), formatCluster(registryOptions+", existing: true")
	sharedNetwork := formatNetwork(sharedVPC + ", webhookPorts: [8443]")
	fullStack := []string{
		ownedCluster,
		formatPool("imageStreaming: true"),
		formatNetwork(firewallOptions),
		formatVM(addressOptions + ", dataDisks: {data: {sizeGb: 20}}"),
		formatRancher(hosted),
	}
	// An entry of overrides replaces the entry of fullStack that has the same key.
	newConfig := func(overrides []string) (config []string) {
		for _, entry := range fullStack {
			key, _, _ := strings.Cut(entry, " ")
			for _, override := range overrides {
				if strings.HasPrefix(override, key) {
					entry = override
				}
			}
			config = append(config, entry)
		}
		return config
	}
	type overrides = []string

	for _, c := range []struct {
		name          string
		before, after overrides
		expectedError string
		// blockedComponent is the type token of the component that rejects the edit, or empty for the stack.
		blockedComponent string
	}{
		{
			name:          "stack in agent mode",
			after:         overrides{formatRancher(members)},
			expectedError: "poolshift:rancher.mode:",
		},
		{
			name:          "stack with a created Rancher key",
			before:        overrides{formatRancher(hosted + ", credentialId: 'a:b'")},
			expectedError: "poolshift:rancher.credentialId:",
		},
		{
			name:          "stack with a given Rancher key",
			before:        overrides{formatRancher(hosted + ", credentialId: 'a:b'")},
			after:         overrides{formatRancher(hosted + ", credentialKey: '{}'")},
			expectedError: "poolshift:rancher.credentialId:",
		},
		{
			name:          "stack in a Shared VPC",
			before:        overrides{sharedNetwork},
			after:         overrides{sharedNetwork, formatRancher(members)},
			expectedError: "poolshift:rancher.mode:",
		},
		{
			name:          "stack with an existing cluster",
			before:        overrides{attachedCluster, formatNetwork(""), formatRancher("mode: hosted")},
			after:         overrides{attachedCluster, formatNetwork(""), formatRancher(members)},
			expectedError: "poolshift:rancher.mode:",
		},
		{
			name:             "network",
			after:            overrides{formatNetwork(firewallOptions + ", nodes: 10.0.0.0/22")},
			expectedError:    "- nodes:",
			blockedComponent: network.Type,
		},
		{
			name:             "network becomes existing",
			after:            overrides{sharedNetwork},
			expectedError:    "- existing:",
			blockedComponent: network.Type,
		},
		{
			name:             "cluster becomes existing",
			before:           overrides{sharedNetwork, formatRancher(members)},
			after:            overrides{attachedCluster, formatNetwork(sharedVPC), formatRancher(members)},
			expectedError:    "- cluster.existing:",
			blockedComponent: gke.ClusterType,
		},
		{
			name: "cluster",
			after: overrides{formatCluster("nodeServiceAccount: " +
				requireUp(t, &mocks.Stack{}, fullStack...).Outputs["nodeServiceAccount"].(string))},
			expectedError:    "- cluster.nodeServiceAccount:",
			blockedComponent: gke.ClusterType,
		},
		{
			name:             "VM",
			after:            overrides{formatVM(addressOptions + ", dataDisks: {data: {sizeGb: 10}}")},
			expectedError:    "- dataDisks.data.sizeGb:",
			blockedComponent: vm.Type,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			// Positive control: on a new stack the same config is accepted, and registers resources.
			accepted := requireUp(t, &mocks.Stack{}, newConfig(c.after)...)
			require.NotEmpty(t, listGatedURNs(accepted, c.blockedComponent))

			var stack mocks.Stack
			requireUp(t, &stack, newConfig(c.before)...)
			rejected, err := runUp(t, &stack, newConfig(c.after)...)
			require.ErrorContains(t, err, c.expectedError)
			assert.Empty(t, listGatedURNs(rejected, c.blockedComponent))
		})
	}
}
