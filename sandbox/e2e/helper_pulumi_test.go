package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

const poolType = "gcp:container/nodePool:NodePool"

var (
	upArgs      = []string{"up", "--yes", "--skip-preview"}
	destroyArgs = []string{"destroy", "--yes", "--skip-preview", "--run-program"}
	refreshArgs = []string{"refresh", "--yes", "--skip-preview", "--run-program"}
	previewArgs = []string{"preview"}
)

// pulumiHelper runs the Pulumi CLI, and reads and edits the stack's state.
type pulumiHelper struct {
	t     *testing.T
	env   *testenv.Environment
	shell *shellHelper
}

// logFileCount numbers the log files, so that they sort in the order of creation.
var logFileCount atomic.Int64

// createLogFile creates an artifact for the output of `pulumi args...`. `go test -artifacts` keeps it.
func (h *pulumiHelper) createLogFile(args []string) *os.File {
	h.t.Helper()
	name := fmt.Sprintf("%04d-pulumi-%s.log", logFileCount.Add(1), args[0])
	file, err := os.Create(filepath.Join(h.t.ArtifactDir(), name))
	require.NoError(h.t, err)
	h.t.Cleanup(func() { _ = file.Close() })
	_, err = fmt.Fprintln(file, "$ pulumi", strings.Join(args, " "))
	require.NoError(h.t, err)
	return file
}

// tryCommand runs `pulumi args...`, which may fail, and returns its combined output.
func (h *pulumiHelper) tryCommand(args ...string) (string, error) {
	h.t.Helper()
	output, err := h.shell.tryCommand("pulumi", args...)
	_, writeErr := h.createLogFile(args).WriteString(output)
	require.NoError(h.t, writeErr)
	return output, err
}

// runCommand runs `pulumi args...`, which must succeed, and returns its combined output.
func (h *pulumiHelper) runCommand(args ...string) string {
	h.t.Helper()
	output, err := h.tryCommand(args...)
	require.NoError(h.t, err)
	return output
}

// runUp runs an update without a preview.
func (h *pulumiHelper) runUp(flags ...string) string {
	h.t.Helper()
	return h.runCommand(slices.Concat(upArgs, flags)...)
}

func (h *pulumiHelper) runPreview() string {
	h.t.Helper()
	return h.runCommand(previewArgs...)
}

// requireError requires `pulumi args...` to fail and to print every phrase.
func (h *pulumiHelper) requireError(args []string, phrases ...string) (output string) {
	h.t.Helper()
	output, err := h.tryCommand(args...)
	require.Error(h.t, err, output)
	requireOutputContains(h.t, output, phrases...)
	return output
}

func (h *pulumiHelper) requireUpError(phrases ...string) (output string) {
	h.t.Helper()
	return h.requireError(upArgs, phrases...)
}

func (h *pulumiHelper) requirePreviewError(phrases ...string) (output string) {
	h.t.Helper()
	return h.requireError(previewArgs, phrases...)
}

// suggestedCommandPattern matches a Pulumi command in a message: in backquotes, or on its own line.
var suggestedCommandPattern = regexp.MustCompile("(?m)(?:`|^ +)(pulumi (?:stack|state|config|destroy) [^`\n]*)")

// runSuggestedCommands runs each distinct Pulumi command in message, in a shell.
func (h *pulumiHelper) runSuggestedCommands(message string) {
	h.t.Helper()
	var commands []string
	for _, match := range suggestedCommandPattern.FindAllStringSubmatch(message, -1) {
		if !slices.Contains(commands, match[1]) {
			commands = append(commands, match[1])
		}
	}
	require.NotEmpty(h.t, commands, message)
	h.shell.runCommand("sh", "-ec", "export PULUMI_SKIP_CONFIRMATIONS=true\n"+strings.Join(commands, "\n"))
}

// decodeOutput runs `pulumi args...` and decodes its standard output, which is JSON, into result.
func (h *pulumiHelper) decodeOutput(result any, args ...string) {
	h.t.Helper()
	output, err := h.env.NewCommand(h.t.Context(), "pulumi", args...).Output()
	require.NoError(h.t, err, "%s", output)
	require.NoError(h.t, json.Unmarshal(output, result))
}

type stackOutputs struct {
	Kubeconfig, NodeServiceAccount, SettingsCommand, ScheduleCommand        string
	Endpoint, CACertificate, DNSEndpoint, Network, Subnetwork, WorkloadPool string
	Pools, VMs                                                              map[string]struct {
		Name, NextRotation, PublicAddress, PrivateAddress string
		NodeSelector                                      map[string]string
		Unfinished                                        bool
		LastRotation                                      rotationReport
	}
	Rancher struct{ ClusterID, URL string }
}

// rotationReport is the report of one rotation, in the stack's outputs and in the plugin's status.
type rotationReport struct {
	Pool, Successor, Why, Outcome string
	Pods                          int
	Down                          map[string]float64
	WentBack                      []string
}

func (h *pulumiHelper) getOutputs() (outputs stackOutputs) {
	h.t.Helper()
	h.decodeOutput(&outputs, "stack", "output", "--json", "--show-secrets")
	return outputs
}

type storedResource struct {
	URN, Type string
	Inputs    map[string]any
}

// listStoredResources returns the resources in state, except the stack and the providers.
func (h *pulumiHelper) listStoredResources() []storedResource {
	h.t.Helper()
	var export struct {
		Deployment struct{ Resources []storedResource }
	}
	h.decodeOutput(&export, "stack", "export", "--show-secrets")
	return slices.DeleteFunc(export.Deployment.Resources, func(resource storedResource) bool {
		return strings.HasPrefix(resource.Type, "pulumi:p")
	})
}

func (h *pulumiHelper) listStoredPools() []storedResource {
	h.t.Helper()
	return slices.DeleteFunc(h.listStoredResources(), func(r storedResource) bool { return r.Type != poolType })
}

// requireSeed requires the state to have exactly one nonce seed, and returns its value.
func (h *pulumiHelper) requireSeed() string {
	h.t.Helper()
	var export struct {
		Deployment struct {
			Resources []struct {
				Type    string
				Outputs struct{ Hex string }
			}
		}
	}
	h.decodeOutput(&export, "stack", "export")
	var seeds []string
	for _, resource := range export.Deployment.Resources {
		if resource.Type == rotationstate.SeedType {
			seeds = append(seeds, resource.Outputs.Hex)
		}
	}
	require.Len(h.t, seeds, 1, "replaced seeds are deleted")
	return seeds[0]
}

// requireURN requires exactly one URN in state to end with suffix, and returns it.
func (h *pulumiHelper) requireURN(suffix string) string {
	h.t.Helper()
	matches := slices.DeleteFunc(h.listStoredResources(), func(resource storedResource) bool {
		return !strings.HasSuffix(resource.URN, suffix)
	})
	require.Len(h.t, matches, 1, suffix)
	return matches[0].URN
}

// deleteFromState deletes a resource and its dependents from the state, but not from the cloud.
func (h *pulumiHelper) deleteFromState(urnSuffix string) {
	h.t.Helper()
	h.runCommand("state", "delete", "--yes", "--target-dependents", h.requireURN(urnSuffix))
}

// editState replaces the stack's resources with the result of edit, as `pulumi state edit` would.
func (h *pulumiHelper) editState(edit func(resources []map[string]any) []map[string]any) {
	h.t.Helper()
	var state struct {
		Version    int `json:"version"`
		Deployment struct {
			Manifest  any              `json:"manifest"`
			Secrets   any              `json:"secrets_providers"`
			Resources []map[string]any `json:"resources"`
		} `json:"deployment"`
	}
	h.decodeOutput(&state, "stack", "export", "--show-secrets")
	state.Deployment.Resources = edit(state.Deployment.Resources)
	h.runCommand("stack", "import", "--file", h.shell.writeJSON("state.json", state))
}
