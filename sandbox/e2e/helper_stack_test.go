package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

// stack is a Pulumi stack in its own test environment, with one helper for each system that a test uses.
type stack struct {
	t      *testing.T
	env    *testenv.Environment
	shell  *shellHelper
	pulumi *pulumiHelper
	cloud  *cloudHelper
	kube   *kubeHelper
}

// newStack returns a stack whose helpers report failures to t.
func newStack(t *testing.T, env *testenv.Environment) *stack {
	t.Helper()
	shell := &shellHelper{t: t, env: env}
	return &stack{
		t:      t,
		env:    env,
		shell:  shell,
		pulumi: &pulumiHelper{t: t, env: env, shell: shell},
		cloud:  &cloudHelper{t: t, env: env},
		kube:   &kubeHelper{t: t, env: env, shell: shell},
	}
}

type stackOption func(*testenv.Options)

func withoutKubernetes(options *testenv.Options) { options.NoKubernetes = true }

func withStackName(name string) stackOption {
	return func(options *testenv.Options) { options.Stack = name }
}

func withProgram(binary string) stackOption {
	return func(options *testenv.Options) { options.Binary = binary }
}

// withTestProgram makes this test binary the Pulumi program. See testPrograms.
func withTestProgram(options *testenv.Options) { options.Binary, _ = os.Executable() }

// startStack starts a test environment with the given stack file. It runs no update.
func startStack(t *testing.T, stackFile string, stackOptions ...stackOption) *stack {
	t.Helper()
	options := baseOptions
	options.StackFile = stackFile
	options.PodStart = 400 * time.Millisecond
	options.OperationTime = 50 * time.Millisecond
	for _, applyOption := range stackOptions {
		applyOption(&options)
	}
	env, err := testenv.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(env.Close)
	return newStack(t, env)
}

// deployPools starts a stack with pools in an existing zonal cluster, runs `pulumi up`, and discards its writes.
func deployPools(t *testing.T, pools string) *stack {
	t.Helper()
	s := startStack(t, testenv.FormatAttachedStackFile(zone, pools))
	s.pulumi.runUp()
	s.cloud.discardWrites()
	return s
}

func (s *stack) setConfig(stackFile string) {
	s.t.Helper()
	require.NoError(s.t, s.env.WriteStackFile(stackFile))
}

// setPools replaces the config with one that has pools in an existing zonal cluster.
func (s *stack) setPools(pools string) {
	s.t.Helper()
	s.setConfig(testenv.FormatAttachedStackFile(zone, pools))
}

// requireNoChanges requires `pulumi up flags...` to plan no change and to make no write to the cloud.
func (s *stack) requireNoChanges(flags ...string) {
	s.t.Helper()
	s.cloud.discardWrites()
	s.pulumi.runUp(append(flags, "--expect-no-changes")...)
	require.Empty(s.t, s.cloud.takeWrites())
}

// assertConfigAccepted sets the config, and asserts that a preview succeeds and prints every phrase.
func (s *stack) assertConfigAccepted(stackFile string, phrases ...string) (output string) {
	s.t.Helper()
	return s.assertPreviewResult(stackFile, true, phrases)
}

// assertConfigRejected sets the config, and asserts that a preview fails and prints every phrase.
func (s *stack) assertConfigRejected(stackFile string, phrases ...string) (output string) {
	s.t.Helper()
	return s.assertPreviewResult(stackFile, false, phrases)
}

func (s *stack) assertPreviewResult(stackFile string, expectSuccess bool, phrases []string) string {
	s.t.Helper()
	s.setConfig(stackFile)
	output, err := s.pulumi.tryCommand(previewArgs...)
	missing := slices.DeleteFunc(slices.Clone(phrases), func(text string) bool { return strings.Contains(output, text) })
	assert.Equal(s.t, expectSuccess, err == nil, "whether the preview succeeded; output:\n%s", output)
	assert.Empty(s.t, missing, "phrases that the preview did not print; output:\n%s", output)
	return output
}
