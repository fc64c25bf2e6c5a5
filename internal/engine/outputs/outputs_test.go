package outputs

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryStringInputResolvesToString(t *testing.T) {
	ctx, err := pulumi.NewContext(t.Context(), pulumi.RunInfo{})
	require.NoError(t, err)
	for _, test := range []struct {
		name  string
		input pulumi.StringInput
	}{
		{"string", pulumi.String("x")},
		{"ID", pulumi.ID("x")},
		{"ID output", pulumi.ID("x").ToIDOutput()},
		{"URN output", pulumi.URN("x").ToURNOutput()},
		{"secret ID", pulumi.ToSecret(pulumi.ID("x")).(pulumi.IDOutput)},
	} {
		t.Run(test.name, func(t *testing.T) {
			converted := ConvertOutput[string, pulumi.StringOutput](pulumi.Any(test.input))
			for _, input := range []any{test.input, WithDependencies(test.input), converted} {
				resolved, err := Await[string](ctx, input)
				require.NoError(t, err)
				assert.Equal(t, "x", resolved.Value)
			}
			await := &Awaiter{Context: ctx}
			assert.Equal(t, "x", await.Get[string](test.input))
			assert.Equal(t, []string{"x"}, await.Get[[]string](pulumi.StringArray{test.input}))
			assert.Equal(t, map[string]string{"k": "x"}, await.Get[map[string]string](pulumi.StringMap{"k": test.input}))
		})
	}

	id, err := Await[pulumi.ID](ctx, pulumi.ToSecret(pulumi.ID("x")))
	require.NoError(t, err)
	assert.Equal(t, Resolved[pulumi.ID]{Value: "x", Known: true, Secret: true}, id)
	unknown, err := Await[string](ctx, NewUnknown())
	require.NoError(t, err)
	assert.Zero(t, unknown)
}

func TestValueOfWrongTypeIsError(t *testing.T) {
	ctx, err := pulumi.NewContext(t.Context(), pulumi.RunInfo{})
	require.NoError(t, err)
	for _, input := range []any{pulumi.Int(7), ConvertOutput[string, pulumi.StringOutput](pulumi.Any(7))} {
		await := &Awaiter{Context: ctx}
		await.Get[string](input)
		assert.EqualError(t, await.Err, "an input resolved to a value of type int, expected string")
	}
}
