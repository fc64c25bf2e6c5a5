package vm_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/rotation"
	"github.com/poolshift/poolshift/components/vm"
)

func TestIDInputIsEquivalentToStringInput(t *testing.T) {
	const key = "projects/p/locations/l/keyRings/r/cryptoKeys/k"
	toStringInput := func(text string) pulumi.StringInput { return pulumi.String(text) }
	toIDInput := func(text string) pulumi.StringInput { return pulumi.ID(text).ToIDOutput() }
	newProgram := func(toInput func(string) pulumi.StringInput, token, diskKey string) pulumi.RunFunc {
		return func(ctx *pulumi.Context) error {
			_, err := vm.NewInstance(ctx, "ml", &vm.InstanceArgs{
				Project: toInput("acme-prod"), Zone: toInput("europe-north2-a"), MachineType: toInput("e2-small"),
				Image:      toInput("projects/p/global/images/base"),
				Subnetwork: toInput("projects/p/regions/europe-north2/subnetworks/s"), DiskKMSKey: toInput(key),
				DataDisks: map[string]vm.DataDisk{"data": {SizeGb: 10, KMSKey: toInput(diskKey)}},
				Rotation:  rotation.Policy{Token: toInput(token)},
			})
			return err
		}
	}
	var stack mocks.Stack
	_, err := stack.Up(newProgram(toStringInput, "a", key))
	require.NoError(t, err)

	result, err := stack.Up(newProgram(toIDInput, "a", key))
	require.NoError(t, err)
	assert.Empty(t, result.Rotated)
	result, err = stack.Up(newProgram(toIDInput, "b", key))
	require.NoError(t, err)
	assert.Equal(t, []string{"ml"}, result.Rotated)
	_, err = stack.Up(newProgram(toIDInput, "b", key+"2"))
	assert.ErrorContains(t, err, "the disk's KMS key cannot change")
}
