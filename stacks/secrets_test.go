package stacks_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/stacks"
)

// plaintextOptions are the options that Pulumi cannot keep secret, which docs/configuration.md lists.
var plaintextOptions = []string{
	// These are part of an ID or a URN.
	"cluster.name", "cluster.location", "vms.k.zone",
	"deployments.organization", "deployments.project", "deployments.stack", "deployments.serviceAccounts.0",
	// These determine which resources exist.
	"cluster.existing", "cluster.registryAccess", "cluster.binaryAuthorization", "cluster.addons.backup",
	"cluster.addons.filestoreCsi", "cluster.registryProjects.0", "cluster.cloudDns", "cluster.securityPosture",
	"pools.k.imageStreaming", "network.nat", "network.iapSsh", "rancher.mode", "deployments.manages.0",
	// These are resource options.
	"cluster.deletionProtection", "rancher.timeout", "rancher.pluginVersion",
}

// collectPlaintextInputs returns the inputs of a resource that are not secret, by path.
func collectPlaintextInputs(resource mocks.Resource) map[string]any {
	found := map[string]any{}
	var visit func(path string)
	visit = func(path string) {
		if resource.IsSecret(path) {
			return
		}
		switch value := resource.Input(path).(type) {
		case map[string]any:
			for key := range value {
				visit(fmt.Sprintf("%s[%q]", path, key))
			}
		case []any:
			for i := range value {
				visit(fmt.Sprintf("%s[%d]", path, i))
			}
		default:
			found[path] = value
		}
	}
	visit("")
	return found
}

// collectPlaintextState returns, as a set of lines, everything that an update would store unencrypted.
func collectPlaintextState(result *mocks.Result) map[string]bool {
	lines := map[string]bool{}
	for _, resource := range result.Resources {
		for path, value := range collectPlaintextInputs(resource) {
			lines[fmt.Sprint(resource.Type, path, " = ", value)] = true
		}
		options := resource.Options
		lines[fmt.Sprint(resource.URN,
			options.GetProtect(), options.GetCustomTimeouts(), options.GetVersion(), options.GetHooks())] = true
		// A secret is an object on the wire.
		if trigger := resource.Options.GetReplacementTrigger(); trigger != nil && trigger.GetStructValue() == nil {
			lines[fmt.Sprint(resource.Type, " trigger = ", trigger.AsInterface())] = true
		}
	}
	for name, value := range result.Outputs {
		if !slices.Contains(result.SecretOutputs, name) {
			lines[fmt.Sprint("output ", name, " = ", value)] = true
		}
	}
	return lines
}

// collectProviderInputs returns the inputs of each resource by URN. A Stash has no provider, so its inputs are omitted.
func collectProviderInputs(result *mocks.Result) map[string]any {
	inputs := map[string]any{}
	for _, resource := range result.Resources {
		inputs[resource.URN] = resource.Input("")
		if resource.Type == priorstate.StashType {
			inputs[resource.URN] = "omitted"
		}
	}
	return inputs
}

// generatedNamePattern matches a name that contains a hash of the options.
var generatedNamePattern = regexp.MustCompile(`\bk-[0-9a-f]{6}-[0-9a-f]{6}\b|poolshift-[0-9a-f]{12}`)

func TestEveryOptionCanBeSecret(t *testing.T) {
	// Positive control: without a secret, the marker is visible in the state.
	control := requireUp(t, &mocks.Stack{}, formatVM("startupScript: "+marker))
	require.Contains(t, fmt.Sprint(collectPlaintextState(control)), marker)

	options := listAllScalarOptions()
	require.Greater(t, len(options), 150)
	for _, option := range options {
		t.Run(option.path, func(t *testing.T) {
			stack := mocks.Stack{Config: option.newConfig(t, option.getSampleValue()), Now: time.Now()}
			updateWithSecrets := func(secretKeys ...string) *mocks.Result {
				stack.SecretKeys = secretKeys
				result, err := stack.Up(stacks.Deploy)
				require.NoError(t, err, "a new option may need an entry in sampleValues or prerequisites")
				require.Empty(t, result.Rotated)
				return result
			}
			plain, secret := updateWithSecrets(), updateWithSecrets(option.getConfigKey())
			assert.Equal(t, collectProviderInputs(plain), collectProviderInputs(secret))
			updateWithSecrets()
			if slices.Contains(plaintextOptions, option.path) {
				return
			}

			// The unencrypted state must not distinguish this stack from one that has another value.
			alternateStack := mocks.Stack{
				Config:     option.newConfig(t, option.getAlternateValue()),
				SecretKeys: []string{option.getConfigKey()},
				Now:        stack.Now,
			}
			alternate, err := alternateStack.Up(stacks.Deploy)
			require.NoError(t, err)
			alternateState := collectPlaintextState(alternate)
			for line := range collectPlaintextState(secret) {
				hasOnlyGeneratedName := generatedNamePattern.MatchString(line) && !strings.Contains(line, marker)
				assert.True(t, alternateState[line] || hasOnlyGeneratedName, "%s", line)
			}
		})
	}
}

func TestValidationErrorsRedactSecrets(t *testing.T) {
	const leakPattern = `(?i)hunter2|9753|10\.0\.(97|0)\.`
	removeExample := func(err error) string { return strings.ReplaceAll(err.Error(), "such as 10.0.0.0/20", "") }
	rejectionCount := 0
	for _, invalid := range []string{"Hunter2 97531!", "97531975", "97531h", "10.0.97.1/16"} {
		// Positive control: without a secret, the error quotes the value.
		_, err := runUp(t, &mocks.Stack{}, cluster, web, formatNetwork("nodes: '"+invalid+"'"))
		require.Error(t, err)
		require.Regexp(t, leakPattern, removeExample(err))

		for _, option := range listAllScalarOptions() {
			stack := mocks.Stack{Config: option.newConfig(t, invalid), SecretKeys: []string{option.getConfigKey()}}
			if _, err := stack.Up(stacks.Deploy); err != nil {
				rejectionCount++
				assert.NotRegexp(t, leakPattern, removeExample(err))
				require.ErrorContains(t, err, option.getConfigKey()+".")
			}
		}
	}
	assert.Greater(t, rejectionCount, 400)

	_, err := runUp(t, &mocks.Stack{SecretKeys: []string{"poolshift:pools"}},
		formatCluster("version: 1.3"), formatPool("diskSizeGb: 5"))
	require.ErrorContains(t, err, "poolshift:pools.web.diskSizeGb: [secret] is outside 12 to 65536")
	assert.ErrorContains(t, err, `poolshift:cluster.version: "1.3" is not`, "a key with no secret is not redacted")
}

func TestRejectedEditRedactsStoredSecret(t *testing.T) {
	stack := &mocks.Stack{SecretKeys: []string{"poolshift:vms"}}
	requireUp(t, stack, formatVM("dataDisks: {data: {sizeGb: 9753}}"))
	_, err := runUp(t, stack, formatVM("dataDisks: {data: {sizeGb: 10}}"))
	assert.ErrorContains(t, err, "the disk has [secret] GB and cannot shrink")
}
