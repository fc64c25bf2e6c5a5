package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// runRotationStateProgram registers a rotation whose token is s.Value, and a resource that is replaced for each new
// name.
func runRotationStateProgram(ctx *pulumi.Context, s script) error {
	token := pulumi.String(s.Value).ToStringOutput()
	if s.Secret {
		token = pulumi.ToSecret(token).(pulumi.StringOutput)
	}
	const resourceType = "test:index:Thing"
	names, err := rotationstate.RegisterRotation(ctx, "web", &pulumi.ResourceState{}, rotationstate.Args{
		Key: "web", Policy: rotationstate.Policy{Token: token}, ResourceType: resourceType,
	})
	failingHooks, hookErr := s.registerFailingHooks(ctx)
	if err := errors.Join(err, hookErr); err != nil {
		return err
	}
	status, err := names.AwaitStatus()
	text, jsonErr := json.Marshal(status)
	logObservation("%s", text)
	// A component substitutes for the resource, because it can have a name input. The Stash that it depends on can
	// fail.
	stash, stashErr := pulumi.NewStash(ctx, "work", &pulumi.StashArgs{Input: names.Name},
		pulumi.ReplacementTrigger(names.Name), failingHooks)
	if err := errors.Join(err, jsonErr, stashErr); err != nil {
		return err
	}
	name := outputs.ConvertOutput[string, pulumi.StringOutput](stash.Input)
	return errors.Join(names.RegisterActiveName(name),
		ctx.RegisterComponentResourceV2(resourceType, "web", pulumi.Map{"name": name}, &pulumi.ResourceState{},
			pulumi.Parent(names.Component)))
}

func getRotationStatus(s *stack, input script, args ...string) (status rotationstate.Status) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(runScript(s, input, args...)[0]), &status))
	return status
}

func TestNoncesDeriveFromRandomID(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "rotation state", `pulumi:disable-default-providers: ["*"]`)
	nonces := map[string]bool{}
	generateName := func(input script, flags ...string) (name, nonce string) {
		t.Helper()
		status := getRotationStatus(s, input, slices.Concat(upArgs, flags)...)
		require.True(t, status.HasNewName)
		nonce = status.Name[len(status.Name)-6:]
		require.NotContains(t, nonces, nonce)
		nonces[nonce] = true
		return status.Name, nonce
	}
	name, nonce := generateName(script{Value: "a"})
	firstSeed, key := s.pulumi.requireSeed(), generation.Generation{Key: name[:len(name)-generation.SuffixLength]}
	assert.Equal(t, generation.DecisionInput{Desired: key}.DeriveNonce(firstSeed), nonce)
	s.requireNoChanges()

	previewed := getRotationStatus(s, script{Value: "b"}, previewArgs...)
	name, _ = generateName(script{Value: "b"})
	assert.Equal(t, []any{true, name}, []any{previewed.HasNewName, previewed.Name},
		"a preview shows the name that the update uses")
	assert.NotEqual(t, firstSeed, s.pulumi.requireSeed())

	failedName, _ := generateName(script{Value: "c", FailingHook: "create"}, "--continue-on-error")
	retryPreview := getRotationStatus(s, script{Value: "c"}, previewArgs...)
	require.Len(t, retryPreview.Orphaned, 1)
	assert.Equal(t, failedName, retryPreview.Orphaned[0].Name)
	name, _ = generateName(script{Value: "c"})
	assert.Equal(t, retryPreview.Name, name, "a failed create is retried under the name that the preview shows")

	// These two updates leave the same state as a kill between the seed's step and the record's step.
	seed, withoutSeed := s.pulumi.requireSeed(), []string{"--exclude", "**" + rotationstate.SeedType + "::*"}
	generateName(script{Value: "d"}, withoutSeed...)
	generateName(script{Value: "e"}, withoutSeed...)
	assert.Equal(t, seed, s.pulumi.requireSeed())
	unchanged := getRotationStatus(s, script{Value: "e"}, slices.Concat(previewArgs, []string{"--expect-no-changes"})...)
	assert.False(t, unchanged.HasNewName)
	seedOnly := getRotationStatus(s, script{Value: "f"}, slices.Concat(upArgs, []string{"--target", withoutSeed[1]})...)
	assert.False(t, seedOnly.HasNewName)
	generateName(script{Value: "f"})
	s.requireNoChanges()
}

func TestSecretRecordRemainsSecret(t *testing.T) {
	t.Parallel()
	s := startProgram(t, "rotation state")
	getRotationStatus(s, script{Value: "weak", Secret: true}, upArgs...)
	assert.False(t, getRotationStatus(s, script{}, upArgs...).HasNewName)
	const tokenField = "token"
	assert.Contains(t, s.pulumi.runCommand("stack", "export", "--show-secrets"), `\"`+tokenField+`\"`,
		"the record keeps the digest of a token that is removed")
	assert.NotContains(t, s.pulumi.runCommand("stack", "export"), `"`+tokenField+`"`)
}

func TestNameGenerationWithPlanTargetRefreshAndDestroy(t *testing.T) {
	t.Parallel()
	formatConfig := func(token string) string {
		rotation := "rotation: {schedule: hourly, token: " + token + "}"
		return testenv.FormatAttachedStackFile(zone,
			"web: {machineType: e2-standard-2, drain: {enabled: false}, "+rotation+"}",
			formatVMsEntry(formatVM("machineType: n4-standard-2, "+rotation)))
	}
	s := startStack(t, formatConfig("a"), withoutKubernetes)
	s.shell.setEnv("PULUMI_EXPERIMENTAL", "true")
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-01T00:00:00Z")
	s.pulumi.runUp()
	s.pulumi.runCommand(refreshArgs...)
	s.requireNoChanges()

	// A scheduled time passes between the plan and its update.
	s.setConfig(formatConfig("b"))
	preview := s.pulumi.runCommand("preview", "--diff", "--save-plan", "plan.json")
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-01T01:00:00Z")
	s.pulumi.runUp("--plan", "plan.json")
	assert.ElementsMatch(t, []string{"create pool", "delete pool", "create vm", "delete vm"},
		s.cloud.takeLifecycleEvents())
	requireOutputContains(t, preview, `=> "`+s.cloud.requirePool("web").Name+`"`, `=> "`+s.cloud.requireVM().Name+`"`)

	// The first release created no seeds.
	s.pulumi.runCommand("state", "delete", "--yes", "--target-dependents",
		"urn:pulumi:test::poolshift::pulumi:providers:random::poolshift")
	s.setConfig(formatConfig("c"))
	s.pulumi.runUp("--target", "**Stash::main-web*", "--target", "**"+poolType+"::main-web")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	s.pulumi.runCommand(refreshArgs...)
	s.pulumi.runCommand(destroyArgs...)
	assert.Empty(t, s.pulumi.listStoredResources())
	assert.Empty(t, s.env.Cloud.Pools())
}
