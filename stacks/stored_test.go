package stacks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// toStoredResources converts registrations to prior state. A provider returns each input as an output of the same name.
func toStoredResources(resources []mocks.Resource) (stored []priorstate.Resource) {
	for _, r := range resources {
		properties, _ := r.Input("").(map[string]any)
		stored = append(stored, priorstate.Resource{URN: r.URN, Type: r.Type, Inputs: properties, Outputs: properties})
	}
	return stored
}

// A mistyped JSON tag decodes as a zero value, with which an edit check would pass.
func TestStoredTypesDecodeRegisteredResources(t *testing.T) {
	var stack mocks.Stack
	require.NoError(t, stack.LoadConfig(`config:
  poolshift:cluster: {name: prod, location: europe-west1}
  poolshift:pools: {web: {machineType: e2-standard-4}}
  poolshift:vms: {ml: {zone: europe-north2-a, machineType: e2-small, image: debian-cloud/debian-12}}
  poolshift:rancher: {mode: hosted, egressRanges: 198.51.100.0/24, credentialId: cc-1}`))
	result, err := stack.Up(Deploy)
	require.NoError(t, err)

	t.Run("subnet", func(t *testing.T) {
		subnets := toStoredResources(result.OfType(typetokens.Subnetwork))
		require.Len(t, subnets, 2)
		assert.True(t, isClusterSubnet(subnets[0]))
		assert.False(t, isClusterSubnet(subnets[1]))
		actual, err := subnets[0].DecodeOutputs[storedSubnet]()
		require.NoError(t, err)
		name := subnets[0].Inputs["name"].(string)
		assert.Equal(t, storedSubnet{Project: mocks.GoogleProject, Region: "europe-west1", Name: name}, actual)
	})
	t.Run("VM", func(t *testing.T) {
		actual, err := decodeStoredVMs(toStoredResources(result.Resources))
		require.NoError(t, err)
		assert.Equal(t, map[string]storedInstance{"ml": {Zone: "europe-north2-a", MachineType: "e2-small"}}, actual)
	})
	t.Run("VM without an instance", func(t *testing.T) {
		actual, err := decodeStoredVMs(toStoredResources(result.OfType(priorstate.StashType)))
		require.NoError(t, err)
		assert.Equal(t, map[string]storedInstance{"ml": {}}, actual)
	})
	t.Run("VM with an output of the wrong type", func(t *testing.T) {
		instances := toStoredResources(result.OfType(typetokens.Instance))
		instances[0].Outputs["zone"] = true
		_, err := decodeStoredVMs(instances)
		require.ErrorContains(t, err, instances[0].URN)
	})
	t.Run("registration", func(t *testing.T) {
		actual, err := toStoredResources(result.OfType(rancher2.ClusterToken))[0].DecodeInputs[storedRegistration]()
		require.NoError(t, err)
		require.NotNil(t, actual.GKEConfig)
		assert.Equal(t, "cc-1", actual.GKEConfig.CredentialID)
	})
}
