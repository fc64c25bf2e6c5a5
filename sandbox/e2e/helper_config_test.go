package e2e

import (
	"strings"
	"testing"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

// The functions in this file format stack files and parts of them. An options parameter holds the entries of a YAML
// flow mapping.

const (
	zone   = "europe-west1-b"
	region = "europe-west1"
	// shortDrainTimeout is a pool option with which a blocked drain fails quickly.
	shortDrainTimeout = "drain: {timeout: 4s}"
)

// formatWebPool returns the pool "web" with two to five nodes. A different token rotates it.
func formatWebPool(token string, options ...string) string {
	pool := "web: {machineType: e2-standard-4, autoscaling: {min: 2, max: 5}, rotation: {token: " + token + "}"
	return strings.Join(append([]string{pool}, options...), ", ") + "}"
}

// formatCustomPool returns the pool "web" with only a machine type and options.
func formatCustomPool(options string) string {
	return "web: {machineType: e2-standard-4, " + options + "}"
}

// formatClusterConfig returns a stack file that creates its own cluster, with one pool.
func formatClusterConfig(options string, extraEntries ...string) string {
	return testenv.FormatStackFile(append([]string{
		"poolshift:cluster: {name: own, location: " + zone + ", deletionProtection: false, " + options + "}",
		"poolshift:pools: {web: {machineType: e2-small}}",
	}, extraEntries...)...)
}

// formatVM returns the VM "ml".
func formatVM(options string) string {
	return "ml: {zone: europe-north2-a, image: debian-cloud/debian-12, " + options + "}"
}

func formatVMsEntry(vms string) string { return "poolshift:vms: {" + vms + "}" }

// formatVMConfig returns a stack file with one VM in an existing subnet, so that no network is created.
func formatVMConfig(options string, extraEntries ...string) string {
	vm := formatVM("subnetwork: projects/p/regions/europe-north2/subnetworks/s, " + options)
	return testenv.FormatStackFile(append(extraEntries, formatVMsEntry(vm))...)
}

// readStackFile returns the stack file at path, with the sandbox's provider settings added.
func readStackFile(t *testing.T, path string) string {
	t.Helper()
	return strings.Replace(string(readFile(t, path)), "config:\n", testenv.FormatStackFile(), 1)
}
