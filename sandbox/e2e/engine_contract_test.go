package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// The tests in this file verify what packages engine and rotationstate assume about the Pulumi engine. Each runs a
// small program from this binary, which follows a script and logs its observations. If one fails on a new Pulumi
// version, Poolshift is not safe on that version.

const (
	scriptFile       = "script.json"
	observationsFile = "observations.txt"
)

// script controls one run of a test program.
type script struct {
	// Value is used as a resource's input or a component's output.
	Value string
	// FailingHook is the step whose hook returns an error: "create" or "delete".
	FailingHook                                        string
	Renamed, Transformed, DeleteFirst, Removed, Secret bool
	Protect, Retain                                    bool
}

func newScriptedProgram(program func(*pulumi.Context, script) error) func() {
	return func() {
		pulumi.Run(func(ctx *pulumi.Context) error {
			var s script
			text, err := os.ReadFile(scriptFile)
			if err := errors.Join(err, json.Unmarshal(text, &s)); err != nil {
				return err
			}
			return program(ctx, s)
		})
	}
}

func logObservation(format string, args ...any) {
	file, err := os.OpenFile(observationsFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = fmt.Fprintf(file, format+"\n", args...)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		panic(err)
	}
}

// registerFailingHooks returns an option with hooks that fail the step s.FailingHook.
func (s script) registerFailingHooks(ctx *pulumi.Context) (pulumi.ResourceOption, error) {
	var registrationErr error
	registerHook := func(step string) []*pulumi.ResourceHook {
		hook, err := engine.RegisterHook(ctx, step, func(context.Context, engine.Step) error {
			if s.FailingHook == step {
				return errors.New("the scripted hook fails")
			}
			return nil
		})
		registrationErr = errors.Join(registrationErr, err)
		return []*pulumi.ResourceHook{hook}
	}
	binding := &pulumi.ResourceHookBinding{BeforeCreate: registerHook("create"), BeforeDelete: registerHook("delete")}
	return pulumi.ResourceHooks(binding), registrationErr
}

func startProgram(t *testing.T, name string, config ...string) *stack {
	t.Helper()
	s := startStack(t, testenv.FormatStackFile(config...), withoutKubernetes, withTestProgram)
	s.shell.setEnv(programVariable, name)
	return s
}

// runScript runs `pulumi args...` with a script, and returns the program's observations. It requires the command to
// fail if and only if FailingHook is set.
func runScript(s *stack, input script, args ...string) []string {
	s.t.Helper()
	s.shell.writeJSON(scriptFile, input)
	s.shell.writeFile(observationsFile, nil)
	if input.FailingHook != "" {
		s.pulumi.requireError(args, "the scripted hook fails")
	} else {
		s.pulumi.runCommand(args...)
	}
	return readObservations(s)
}

func readObservations(s *stack) []string {
	content := readFile(s.t, filepath.Join(s.env.Dir, observationsFile))
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}

// untargetedArgs is an update that targets none of the program's resources.
var untargetedArgs = slices.Concat(upArgs,
	[]string{"--target", "urn:pulumi:test::poolshift::pulumi:pulumi:Stack::poolshift-test"})

// runPriorStateProgram registers a component with a grandchild: a Stash that is replaced when its secret value changes.
func runPriorStateProgram(ctx *pulumi.Context, s script) error {
	name, opts := "first", []pulumi.ResourceOption{}
	if s.Renamed {
		name, opts = "second", append(opts, pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String("first")}}))
	}
	if s.Transformed {
		opts = append(opts, pulumi.Transforms([]pulumi.ResourceTransform{
			func(_ context.Context, args *pulumi.ResourceTransformArgs) *pulumi.ResourceTransformResult {
				return &pulumi.ResourceTransformResult{Props: args.Props, Opts: args.Opts}
			},
		}))
	}
	var prior priorstate.ComponentState
	var outer, inner pulumi.ResourceState
	isUnavailable, err := prior.RegisterComponent(ctx, "test:index:Outer", name, &outer, opts...)
	failingHooks, hookErr := s.registerFailingHooks(ctx)
	innerErr := ctx.RegisterComponentResource("test:index:Inner", "inner", &inner, pulumi.Parent(&outer))
	if err := errors.Join(err, hookErr, innerErr); err != nil {
		return err
	}
	var descriptions []string
	for _, resource := range prior.Resources() {
		text := resource.Type[len("test:index:"):]
		if resource.Type == priorstate.StashType {
			text = fmt.Sprintf("%v secret=%t", resource.Inputs["input"], resource.HasSecretInputs)
		}
		descriptions = append(descriptions, text)
	}
	logObservation("unavailable=%t %v", isUnavailable, descriptions)

	stash, err := pulumi.NewStash(ctx, "stash", &pulumi.StashArgs{Input: pulumi.ToSecret(s.Value)}, pulumi.Parent(&inner),
		pulumi.ReplacementTrigger(pulumi.String(s.Value)), pulumi.DeleteBeforeReplace(s.DeleteFirst), failingHooks)
	if err != nil {
		return err
	}
	if s.FailingHook == "" {
		input, err := outputs.Await[string](ctx, stash.Input)
		logObservation("input=%s", input.Value)
		return err
	}
	return nil
}

func TestEngineContractPriorState(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "prior")
	const (
		isNew         = "unavailable=false []"
		isUnavailable = "unavailable=true []"
		hasA          = "unavailable=false [Outer Inner a secret=true]"
		hasB          = "unavailable=false [Outer Inner b secret=true]"
	)
	// Each step uses the state of the previous one, so the steps are not subtests.
	for _, step := range []struct {
		assumption     string
		script         script
		args, expected []string
	}{
		{"a preview calls a new component's create hook", script{Value: "a"}, previewArgs, []string{isNew, "input=a"}},
		{"a targeted run skips a new component", script{Value: "a"}, untargetedArgs, []string{isUnavailable, "input="}},
		{
			"an update calls the hook, under a transform too", script{Value: "a", Transformed: true}, upArgs,
			[]string{isNew, "input=a"},
		},
		{
			"a preview passes the subtree to the migration, with its secrets", script{Value: "a"}, previewArgs,
			[]string{hasA, "input=a"},
		},
		{
			"an alias is followed, and a transform keeps the migration", script{Value: "a", Renamed: true, Transformed: true},
			previewArgs, []string{hasA, "input=a"},
		},
		{
			"an untargeted resource is passed, and resolves to its stored value", script{Value: "b"}, untargetedArgs,
			[]string{hasA, "input=a"},
		},
		{
			"a refresh passes nothing, and resolves to the stored value", script{Value: "b"}, refreshArgs,
			[]string{isUnavailable, "input=a"},
		},
		{
			"a destroy passes nothing, and resolves to the stored value", script{Value: "b"},
			[]string{"destroy", "--preview-only", "--run-program"}, []string{isUnavailable, "input=a"},
		},
		{
			"an update with --refresh passes the subtree", script{Value: "a"},
			slices.Concat(upArgs, []string{"--refresh", "--run-program"}), []string{hasA, "input=a"},
		},
		{"an update passes the subtree", script{Value: "b", FailingHook: "delete"}, upArgs, []string{hasA}},
		{"a resource with a pending delete is omitted", script{Value: "b"}, upArgs, []string{hasB, "input=b"}},
		{
			"a deleted resource is omitted", script{Value: "c", DeleteFirst: true, FailingHook: "create"}, upArgs,
			[]string{hasB},
		},
		{
			"a resource that was deleted before its replacement is marked", script{Value: "c"}, previewArgs,
			[]string{"unavailable=false [Outer Inner]", "input=c"},
		},
	} {
		require.Equal(t, step.expected, runScript(s, step.script, step.args...), step.assumption)
	}
}

// runHookProgram registers one resource with an explicit provider, and no Stash.
func runHookProgram(ctx *pulumi.Context, s script) error {
	logStep := func(_ context.Context, step engine.Step) error {
		options, provider := step.Options, step.Provider()
		logObservation("preview=%t length=%v parent=%t protect=%t retain=%t provider=%t",
			step.Preview, step.Inputs["byteLength"], strings.HasSuffix(options.GetParent(), "::owner"), options.GetProtect(),
			options.GetRetainOnDelete(), provider.HasSettings())
		return nil
	}
	beforeDelete, hookErr := engine.RegisterHook(ctx, "delete", logStep)
	provider, err := random.NewProvider(ctx, "explicit", nil)
	if err := errors.Join(hookErr, err); err != nil || s.Removed {
		return err
	}
	var owner pulumi.ResourceState
	if err := ctx.RegisterComponentResource("test:index:Owner", "owner", &owner); err != nil {
		return err
	}
	beforeCreate, err := engine.RegisterChildHook(ctx, "create", &owner, logStep)
	if err != nil {
		return err
	}
	id, err := random.NewRandomId(ctx, "id", &random.RandomIdArgs{ByteLength: pulumi.Int(2)},
		pulumi.Parent(&owner), pulumi.Provider(provider), pulumi.Protect(s.Protect), pulumi.RetainOnDelete(s.Retain),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
			BeforeCreate: beforeCreate, BeforeDelete: []*pulumi.ResourceHook{beforeDelete},
		}))
	if err != nil {
		return err
	}
	hex, err := outputs.Await[string](ctx, id.Hex)
	childProvider, providerErr := engine.GetResourceProvider(ctx, id)
	logObservation("known=%t provider=%t", hex.Known, strings.Contains(childProvider.Reference, "::explicit::"))
	return errors.Join(err, providerErr)
}

func TestEngineContractHooks(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "hook")
	assert.Equal(t,
		[]string{"preview=true length=2 parent=true protect=false retain=false provider=true", "known=false provider=true"},
		runScript(s, script{}, previewArgs...), "a preview calls hooks, and awaiting an unknown value returns")
	assert.Equal(t,
		[]string{"preview=false length=2 parent=true protect=true retain=true provider=true", "known=true provider=true"},
		runScript(s, script{Protect: true, Retain: true}, upArgs...), "a hook receives the resource options")

	s.shell.writeJSON(scriptFile, script{Removed: true})
	s.shell.writeFile(observationsFile, nil)
	s.pulumi.requireUpError("cannot be deleted")
	assert.Equal(t, []string{"preview=false length=2 parent=true protect=true retain=true provider=true"},
		readObservations(s),
		"a delete hook runs for a protected resource, and can query the engine after the program has returned")
}

// runOutputsProgram registers a component with a child, and s.Value as its output unless that is empty.
func runOutputsProgram(ctx *pulumi.Context, s script) error {
	beforeDelete, err := engine.RegisterHook(ctx, "delete", func(_ context.Context, step engine.Step) error {
		saved, err := priorstate.ReadCachedStackResources(step)
		for _, resource := range saved {
			if resource.URN == step.Options.GetParent() {
				logObservation("saved=%v", resource.Outputs["value"])
			}
		}
		return err
	})
	if err != nil || s.Removed {
		return err
	}
	var owner pulumi.ResourceState
	if err := ctx.RegisterComponentResource("test:index:Owner", "owner", &owner); err != nil {
		return err
	}
	last, lastErr := engine.ReadPreviousOutputs(ctx, &owner)
	logObservation("last=%v", last["value"])
	_, err = pulumi.NewStash(ctx, "child", &pulumi.StashArgs{Input: pulumi.String("")}, pulumi.Parent(&owner),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeDelete: []*pulumi.ResourceHook{beforeDelete}}))
	if err := errors.Join(lastErr, err); err != nil || s.Value == "" {
		return err
	}
	return ctx.RegisterResourceOutputs(&owner, pulumi.Map{"value": pulumi.String(s.Value)})
}

func TestEngineContractComponentOutputs(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "outputs")
	assert.Equal(t, []string{"last=<nil>"}, runScript(s, script{Value: "a"}, upArgs...))
	assert.Equal(t, []string{"last=a"},
		runScript(s, script{Value: "b"}, append(slices.Clone(untargetedArgs), "--expect-no-changes")...),
		"the last outputs can be read until new ones are registered, which counts as no change")
	assert.Equal(t, []string{"last=b"}, runScript(s, script{}, refreshArgs...),
		"outputs are written though the component is not targeted")
	s.pulumi.deleteFromState("::child")
	assert.Equal(t, []string{"last=b"}, runScript(s, script{}, upArgs...),
		"outputs are kept if none are registered, and if a child is deleted from the state")
	for _, args := range [][]string{previewArgs, upArgs} {
		assert.Equal(t, []string{"saved=b"}, runScript(s, script{Removed: true}, args...),
			"a child's delete hook can read them")
	}
}

// runFailingInputProgram registers a Stash whose input fails.
func runFailingInputProgram(ctx *pulumi.Context) error {
	input := pulumi.String("").ToStringOutput().ApplyT(func(string) (string, error) {
		return "", errors.New("the input fails")
	})
	_, err := pulumi.NewStash(ctx, "stash", &pulumi.StashArgs{Input: input})
	return err
}

// This is the positive control for the test that asserts that Poolshift removes sdkErrorPrefix.
func TestEngineContractInputErrorPrefix(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "failing input")
	s.pulumi.requirePreviewError("the input fails", sdkErrorPrefix)
}

func TestEngineContractRequiredVersion(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "version")
	s.shell.writeJSON(scriptFile, script{Value: ">=99.0.0"})
	s.pulumi.requirePreviewError("does not satisfy the version range")

	project := string(readFile(t, filepath.Join(s.env.Dir, "Pulumi.yaml")))
	s.shell.writeFile("Pulumi.yaml", []byte(strings.Replace(project, ">=3.", ">=98.", 1)))
	s.pulumi.requirePreviewError("does not satisfy the version range", ">=98.")
}

func runVersionProgram(ctx *pulumi.Context, s script) error { return ctx.RequirePulumiVersion(s.Value) }
