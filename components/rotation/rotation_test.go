package rotation_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/rotation"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
)

func newProgram(args rotation.Args) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		args.Key = "web"
		r, err := rotation.New(ctx, "web", &args)
		if err == nil {
			ctx.Export("name", r.Name)
		}
		return err
	}
}

// echoMocks is the simplest mock that users write: it returns each resource's inputs as its outputs.
type echoMocks struct{}

func (echoMocks) Call(call pulumi.MockCallArgs) (resource.PropertyMap, error) { return call.Args, nil }

func (echoMocks) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	return args.Name + "-id", args.Inputs, nil
}

func TestNameIsGeneratedWhenMocksReturnNoSeed(t *testing.T) {
	require.NoError(t, pulumi.RunErr(func(ctx *pulumi.Context) error {
		require.NoError(t, newProgram(rotation.Args{})(ctx))
		name, err := outputs.Await[string](ctx, ctx.GetCurrentExportMap()["name"])
		assert.Regexp(t, "^web-[0-9a-f]{6}-[0-9a-f]{6}$", name.Value)
		return err
	}, pulumi.WithMocks("project", "stack", echoMocks{})))
}

func TestChangedIDRotatesAsTokenAndAsScope(t *testing.T) {
	var stack mocks.Stack
	names := map[any]bool{}
	for _, ids := range [][2]pulumi.ID{{"a", "a"}, {"a", "a"}, {"b", "a"}, {"b", "b"}} {
		result, err := stack.Up(newProgram(rotation.Args{
			Policy: rotation.Policy{Token: ids[0].ToIDOutput()}, Scope: ids[1].ToIDOutput(),
		}))
		require.NoError(t, err)
		names[result.Outputs["name"]] = true
	}
	assert.Len(t, names, 3)
}

func TestRecordRemainsSecretAfterSecretInputIsRemoved(t *testing.T) {
	var stack mocks.Stack
	for i, inputs := range []map[string]any{nil, {"password": pulumi.ToSecret("weak")}, nil} {
		result, err := stack.Up(newProgram(rotation.Args{Inputs: inputs}))
		require.NoError(t, err)
		assert.Equal(t, i > 0, result.OfType(priorstate.StashType)[0].IsSecret("input.current.hash"), "update %d", i)
	}
}
