package gke_test

import (
	"testing"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
)

// newPoolProgram returns a program with one pool, whose default args are changed by edit.
func newPoolProgram(edit func(*gke.NodePoolArgs)) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		args := &gke.NodePoolArgs{
			Cluster: gke.ClusterRef{
				Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"),
				NodeServiceAccount: pulumi.String("nodes@acme.iam.gserviceaccount.com"),
			},
			MachineType: pulumi.String("e2-standard-4"),
		}
		edit(args)
		_, err := gke.NewNodePool(ctx, "web", args)
		return err
	}
}

func TestPoolResourceOptionsAndDefaults(t *testing.T) {
	result, err := new(mocks.Stack).Up(newPoolProgram(func(*gke.NodePoolArgs) {}))
	require.NoError(t, err)
	pool := result.OfType(mocks.NodePool)[0]
	assert.Regexp(t, `^web-[0-9a-f]{6}-[0-9a-f]{6}$`, pool.Input("name"))
	assert.True(t, pool.Options.GetDeleteBeforeReplaceDefined())
	assert.False(t, pool.Options.GetDeleteBeforeReplace())
	assert.Equal(t, []string{"name"}, pool.Options.GetReplaceOnChanges())
	assert.Equal(t, []string{"poolshift:gke:handover"}, pool.Options.GetHooks().GetBeforeDelete(),
		"hook names are a stored format")
	assert.Equal(t, "3h0m0s", pool.Options.GetCustomTimeouts().GetDelete())
	assert.Equal(t, map[string]any{gke.PoolLabel: "web"}, pool.Input("nodeConfig.labels"))
	assert.Equal(t, true, pool.Input("nodeConfig.shieldedInstanceConfig.enableSecureBoot"))
}

func TestOutputsAndSecretsHashAsTheirValues(t *testing.T) {
	var stack mocks.Stack
	_, err := stack.Up(newPoolProgram(func(args *gke.NodePoolArgs) {
		args.Metadata = pulumi.StringMap{"key": pulumi.String("hunter2")}
	}))
	require.NoError(t, err)
	result, err := stack.Up(newPoolProgram(func(args *gke.NodePoolArgs) {
		args.MachineType = pulumi.String("e2-standard-4").ToStringOutput()
		args.Metadata = pulumi.StringMap{"key": pulumi.ToSecret("hunter2").(pulumi.StringOutput)}
	}))
	require.NoError(t, err)
	assert.Empty(t, result.Rotated)
	pool := result.OfType(mocks.NodePool)[0]
	assert.True(t, pool.IsSecret("nodeConfig.metadata.key"))
	assert.False(t, pool.IsSecret("name"))
}

func TestCallersArgsAreNotChanged(t *testing.T) {
	taints, gpu := []gke.Taint{{Key: "a", Effect: "NO_SCHEDULE"}}, &gke.GPU{Type: "nvidia-l4"}
	_, err := new(mocks.Stack).Up(newPoolProgram(func(args *gke.NodePoolArgs) { args.Taints, args.GPU = taints, gpu }))
	require.NoError(t, err)
	assert.Equal(t, "NO_SCHEDULE", taints[0].Effect)
	assert.Zero(t, gpu.Count)
}

func TestInvalidPoolArgsAreRejected(t *testing.T) {
	for _, test := range []struct {
		expectedError string
		edit          func(*gke.NodePoolArgs)
	}{
		{"serviceAccount: required", func(args *gke.NodePoolArgs) { args.Cluster.NodeServiceAccount = nil }},
		{"cluster: needs a name", func(args *gke.NodePoolArgs) { args.Cluster.Name = nil }},
		{"key: \"Web\" is not a valid", func(args *gke.NodePoolArgs) { args.Key = "Web" }},
		{"extra.name: Poolshift sets", func(args *gke.NodePoolArgs) {
			args.Extra = &container.NodePoolArgs{Name: pulumi.String("x")}
		}},
		{"extra.nodeConfig.machineType: Poolshift sets", func(args *gke.NodePoolArgs) {
			args.Extra = &container.NodePoolArgs{
				NodeConfig: container.NodePoolNodeConfigArgs{MachineType: pulumi.String("x")},
			}
		}},
	} {
		t.Run(test.expectedError, func(t *testing.T) {
			result, err := new(mocks.Stack).Up(newPoolProgram(test.edit))
			require.ErrorContains(t, err, test.expectedError)
			assert.Empty(t, result.OfType(mocks.NodePool))
		})
	}
}
