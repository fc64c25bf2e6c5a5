package network

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// decodeRegistered decodes a registration's inputs. A provider returns each input as an output of the same name.
func decodeRegistered[T any](t *testing.T, resource mocks.Resource) T {
	t.Helper()
	decoded, err := priorstate.Resource{Inputs: resource.Input("").(map[string]any)}.DecodeInputs[T]()
	require.NoError(t, err)
	return decoded
}

// A mistyped JSON tag decodes as a zero value, with which an edit check would pass.
func TestStoredTypesDecodeRegisteredResources(t *testing.T) {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := New(ctx, "main", &Args{
			Project: pulumi.String("acme-prod"), ClusterRegion: "europe-west1", VMRegions: []string{"europe-west1"},
		})
		return err
	})
	require.NoError(t, err)

	vpc := result.OfType(typetokens.Network)[0]
	expectedVPC := storedVPC{Project: "acme-prod", Name: vpc.Input("name").(string)}
	assert.Equal(t, expectedVPC, decodeRegistered[storedVPC](t, vpc))

	subnets := result.OfType(typetokens.Subnetwork)
	clusterSubnet := decodeRegistered[storedSubnet](t, subnets[0])
	assert.Equal(t, storedSubnet{
		Region:          "europe-west1",
		CIDR:            "10.0.0.0/20",
		SecondaryRanges: []storedSecondaryRange{{"pods", "10.4.0.0/14"}, {"services", "10.8.0.0/20"}},
	}, clusterSubnet)
	assert.True(t, clusterSubnet.isForCluster())
	assert.False(t, decodeRegistered[storedSubnet](t, subnets[1]).isForCluster())
}
