package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestInlineProgramRotatesWithoutLeaks(t *testing.T) {
	t.Parallel()
	s := startStack(t, testenv.FormatAttachedStackFile(zone, ""))
	hostBinary := s.env.TempPath("inline")
	runHostCommand(t, ".", nil, "go", "build", "-ldflags=-s -w", "-o", hostBinary, "./inline")
	const endpointVariable = "GOOGLE_CONTAINER_CUSTOM_ENDPOINT"
	s.shell.setEnv("INLINE_ENDPOINT", s.shell.getEnv(endpointVariable))
	s.shell.setEnv(endpointVariable, "")
	s.shell.runCommand(hostBinary, "a")
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 2})
	s.cloud.discardWrites()

	output := s.shell.runCommand(hostBinary, "b", "c")
	assert.Equal(t, slices.Concat(poolRotationEvents, poolRotationEvents), s.cloud.takeLifecycleEvents())
	assert.Contains(t, output, " was drained in ", "the log lines of a delete hook are printed")
	assertMinReadyPods(t, observer, map[string]int{"app": 1})
	s.kube.assertNoLeftoverChanges()

	// Without a pool, the program registers nothing that makes the engine load its built-in provider.
	s.cloud.addLabeledPool("other", "e2-standard-2")
	s.cloud.discardWrites()
	s.shell.runCommand(hostBinary, "")
	assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer, map[string]int{"app": 1})
}
