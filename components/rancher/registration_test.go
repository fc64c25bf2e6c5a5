package rancher

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
)

// runHostedUpdate updates stack with a hosted registration of the existing cluster "prod" in location.
func runHostedUpdate(t *testing.T, stack *mocks.Stack, location string) (cluster *Cluster, result *mocks.Result) {
	t.Helper()
	result, err := stack.Up(func(ctx *pulumi.Context) (err error) {
		cluster, err = NewCluster(ctx, "main", &ClusterArgs{
			Mode: Hosted, CredentialID: pulumi.String("cattle-global-data:cc-1"),
			GKE: gke.ClusterArgs{
				ClusterSpec: gke.ClusterSpec{
					Name: pulumi.String("prod"), Location: pulumi.String(location), Existing: true,
				},
				Pools: map[string]gke.PoolSpec{"web": {MachineType: pulumi.String("e2-standard-4")}},
			},
		})
		return err
	})
	require.NoError(t, err)
	return cluster, result
}

// A mistyped JSON tag would decode as a zero value, and checkPoolList would then accept a token without access.
func TestStoredRegistrationIdentifiesGKECluster(t *testing.T) {
	for _, location := range []string{"europe-west1", "europe-west1-b"} {
		t.Run(location, func(t *testing.T) {
			var stack mocks.Stack
			path := gcp.NewClusterPath(mocks.GoogleProject, location, "prod")
			cluster, _ := runHostedUpdate(t, &stack, location)
			assert.False(t, cluster.isRegistered(path), "the first update has no prior state")

			cluster, _ = runHostedUpdate(t, &stack, location)
			assert.True(t, cluster.isRegistered(path), "decoded inputs: %+v", cluster.storedInputs)
			assert.False(t, cluster.isRegistered(gcp.NewClusterPath(mocks.GoogleProject, location, "staging")))
		})
	}
}

func TestAgentStashInputsDecodeClusterID(t *testing.T) {
	_, result := runHostedUpdate(t, &mocks.Stack{}, "europe-west1")
	var actual []agentStashInputs
	for _, stash := range result.OfType(priorstate.StashType) {
		if stash.Name == "main-agent" {
			inputs, err := engine.DecodeProperties[agentStashInputs](stash.Input("").(map[string]any))
			require.NoError(t, err)
			actual = append(actual, inputs)
		}
	}
	assert.Equal(t, []agentStashInputs{{ClusterID: "main-id"}}, actual)
}
