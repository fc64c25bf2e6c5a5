package bench

import (
	"fmt"
	"strings"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

const (
	zone        = "europe-west1-b"
	machineType = "e2-standard-4"
)

// formatStackFile returns a stack file with poolCount pools, named p0, p1 and so on, in an existing cluster.
// poolOptions are entries of a YAML flow mapping, which every pool gets.
func formatStackFile(poolCount int, poolOptions string) string {
	entries := make([]string, poolCount)
	for i := range entries {
		entries[i] = fmt.Sprintf("p%d: {machineType: %s, %s}", i, machineType, poolOptions)
	}
	return testenv.FormatAttachedStackFile(zone, strings.Join(entries, ", "))
}

// formatSinglePoolStackFile returns a stack file with one pool of nodeCount nodes.
func formatSinglePoolStackFile(nodeCount int, poolOptions string) string {
	return formatStackFile(1, fmt.Sprintf("nodeCount: %d, %s", nodeCount, poolOptions))
}

// startApps creates apps in the environment's cluster, and waits until they are Ready.
func startApps(env *testenv.Environment, apps []load.App) (*load.Observer, error) {
	controlPlane := env.ControlPlane()
	return load.StartObserver(controlPlane.Context(), controlPlane.Client, apps...)
}
