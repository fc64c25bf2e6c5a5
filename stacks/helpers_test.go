package stacks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/stacks"
)

// These constants and the format functions are entries of a stack file's config. options is the content of a YAML map.
const (
	cluster = "poolshift:cluster: {name: prod, location: europe-west1}"
	web     = "poolshift:pools: {web: {machineType: e2-standard-4}}"
)

const (
	firewallType = "gcp:compute/firewall:Firewall"
	serviceType  = "gcp:projects/service:Service"
)

func formatPool(options string) string {
	return "poolshift:pools: {web: {machineType: e2-standard-4, " + options + "}}"
}

func formatCluster(options string) string { return strings.Replace(cluster, "}", ", "+options+"}", 1) }

func formatNetwork(options string) string { return "poolshift:network: {" + options + "}" }

func formatRancher(options string) string { return "poolshift:rancher: {" + options + "}" }

func formatVM(options string) string {
	return "poolshift:vms: {ml: {zone: europe-north2-a, machineType: n4-standard-2, image: debian-cloud/debian-12, " +
		options + "}}"
}

// runUp runs an update with the given config entries.
func runUp(t *testing.T, stack *mocks.Stack, entries ...string) (*mocks.Result, error) {
	t.Helper()
	require.NoError(t, stack.LoadConfig("config:\n  "+strings.Join(entries, "\n  ")))
	return stack.Up(stacks.Deploy)
}

// requireUp is runUp for an update that must succeed.
func requireUp(t *testing.T, stack *mocks.Stack, entries ...string) *mocks.Result {
	t.Helper()
	result, err := runUp(t, stack, entries...)
	require.NoError(t, err)
	return result
}
