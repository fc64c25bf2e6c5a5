package gate_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/engine/gate"
)

var errRejected = errors.New("rejected")

func newUnknownString(dependencies ...pulumi.Resource) pulumi.StringOutput {
	return pulumi.UnsafeUnknownOutput(dependencies).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
}

// Any difference would change the inputs or dependencies in users' state.
func TestBlockPreservesValueSecretnessAndDependencies(t *testing.T) {
	for _, c := range []struct {
		name  string
		input pulumi.StringInput
	}{
		{"constant", pulumi.String("a")},
		{"ID", pulumi.ID("a").ToIDOutput()},
		{"secret", pulumi.ToSecret("a").(pulumi.StringOutput)},
		{"unknown with a dependency", newUnknownString(&pulumi.CustomResourceState{})},
	} {
		t.Run(c.name, func(t *testing.T) {
			expected, err := internals.UnsafeAwaitOutput(t.Context(), c.input.ToStringOutput())
			require.NoError(t, err)
			passed := gate.New(func() error { return nil })
			actual, err := internals.UnsafeAwaitOutput(t.Context(), passed.Block(c.input))
			require.NoError(t, err)
			assert.Equal(t, expected.Value, actual.Value)
			assert.Equal(t, expected.Known, actual.Known)
			assert.Equal(t, expected.Secret, actual.Secret)
			assert.ElementsMatch(t, expected.Dependencies, actual.Dependencies)
		})
	}
}

func TestBlockOptionalKeepsNilUnset(t *testing.T) {
	result, err := internals.UnsafeAwaitOutput(t.Context(), gate.New(func() error { return nil }).BlockOptional(nil))
	require.NoError(t, err)
	assert.True(t, result.Known)
	assert.Nil(t, result.Value)
}

func TestFailedCheckFailsBlockedOutputs(t *testing.T) {
	failed := gate.New(func() error { return errRejected })
	errInput := errors.New("input failed")
	failedInput := gate.New(func() error { return errInput }).Block(pulumi.String("a"))
	for _, c := range []struct {
		name     string
		output   pulumi.Output
		expected error
	}{
		{"constant", failed.Block(pulumi.String("a")), errRejected},
		{"unknown", failed.Block(newUnknownString()), errRejected},
		{"nil", failed.BlockOptional(nil), errRejected},
		{"computed", failed.Compute[pulumi.IntOutput](func() int { return 1 }), errRejected},
		{"failed input", failed.Block(failedInput), errInput},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := internals.UnsafeAwaitOutput(t.Context(), c.output)
			assert.ErrorIs(t, err, c.expected)
		})
	}
}

func TestPendingGateBlocksUntilResolved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pending, resolve := gate.NewPending()
		values := make(chan string, 1)
		pending.Block(pulumi.String("a")).ApplyT(func(value string) string {
			values <- value
			return value
		})
		synctest.Wait()
		assert.Empty(t, values)
		resolve(nil)
		assert.Equal(t, "a", <-values)
	})
}
