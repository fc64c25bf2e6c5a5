package stacks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/typetokens"
	"github.com/poolshift/poolshift/stacks"
)

func TestDefaultsAreSuitableForProduction(t *testing.T) {
	result := requireUp(t, &mocks.Stack{}, cluster, web)
	gke, pool := result.OfType(mocks.Cluster)[0], result.OfType(mocks.NodePool)[0]
	assertInputs(t, gke, map[string]any{
		"privateClusterConfig.enablePrivateNodes": true,
		"workloadIdentityConfig.workloadPool":     "mock-project.svc.id.goog",
		"datapathProvider":                        "ADVANCED_DATAPATH",
		"enableShieldedNodes":                     true,
		"releaseChannel.channel":                  "REGULAR",
		"deletionProtection":                      true,
		"removeDefaultNodePool":                   true,
		"nodeConfig.serviceAccount":               result.Outputs["nodeServiceAccount"],
		"nodeConfig.diskType":                     "pd-standard", // The temporary default pool uses no SSD quota.
		"masterAuthorizedNetworksConfig":          map[string]any{"gcpPublicCidrsAccessEnabled": false},
	})
	assert.Equal(t, result.Outputs["nodeServiceAccount"], pool.Input("nodeConfig.serviceAccount"))
	assert.Equal(t, "GKE_METADATA", pool.Input("nodeConfig.workloadMetadataConfig.mode"))
	assert.True(t, gke.Options.GetProtect())
	assert.False(t, pool.Options.GetProtect(), "a protected pool could not rotate")
	assert.Equal(t, []string{"kubeconfig"}, result.SecretOutputs)
	assert.Len(t, result.OfType(typetokens.RouterNAT), 1)
	services := result.OfType(serviceType)
	require.NotEmpty(t, services)
	for _, service := range services {
		assert.Equal(t, false, service.Input("disableOnDestroy"))
	}
}

func TestPoolStackTraceOmitsCallerFrames(t *testing.T) {
	const callerFile = "stacks/deploy.go"
	result := requireUp(t, &mocks.Stack{}, cluster, web)
	assert.Contains(t, result.OfType(mocks.Cluster)[0].Options.GetStackTrace().String(), callerFile)
	assert.NotContains(t, result.OfType(mocks.NodePool)[0].Options.GetStackTrace().String(), callerFile)
}

func TestSharedVPCUsesHostProjectSubnets(t *testing.T) {
	require.Len(t, requireUp(t, &mocks.Stack{}, cluster, web).OfType(typetokens.Network), 1)
	result := requireUp(t, &mocks.Stack{}, cluster, web, formatVM(""),
		formatNetwork("existing: {network: shared, subnetwork: gke, hostProject: host-project, podRange: pods}"))
	assert.Empty(t, result.OfType(typetokens.Network))
	assert.Equal(t, "projects/host-project/regions/europe-west1/subnetworks/gke",
		result.OfType(mocks.Cluster)[0].Input("subnetwork"))
	assert.Equal(t, "projects/host-project/regions/europe-north2/subnetworks/gke",
		result.OfType(mocks.Instance)[0].Input("networkInterfaces[0].subnetwork"))
}

// These hashes are in users' resource names and state. If one changed, an upgrade would rotate their pools or VMs.
func TestHashesNeverChange(t *testing.T) {
	const account = "serviceAccount: nodes@acme.iam.gserviceaccount.com"
	for _, c := range []struct {
		expectedPrefix string
		config         []string
	}{
		{"web-06d630", []string{cluster, formatPool(account)}},
		{"web-7e0d81", []string{cluster, formatPool(account + `, diskSizeGb: 50, diskType: pd-ssd,
      diskKmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k, imageType: UBUNTU_CONTAINERD, version: "1.33",
      spot: true, oauthScopes: [storage-ro, monitoring], exposeNodeIdentity: true, resourceLabels: {a: b},
      metadata: {c: d}, localSsds: {count: 2, use: block}, maxPodsPerNode: 32, podRange: more, secureBoot: false,
      gpu: {type: nvidia-l4, count: 2, driverVersion: LATEST, partitionSize: 1g.5gb, sharing: MPS, maxSharedClients: 2},
      integrityMonitoring: false, confidential: true, gvnic: true, imageStreaming: true, minCpuPlatform: Intel Ice Lake,
      reservation: ours, compactPlacement: true, sysctls: {e: f},
      kubelet: {cpuManagerPolicy: static, cpuCfsQuota: false, cpuCfsQuotaPeriod: 50ms, podPidsLimit: 2048}`)}},
		{"ml-c1d4c5", []string{formatVM("subnetwork: projects/p/regions/europe-north2/subnetworks/s")}},
		{"ml-4a345d", []string{formatVM(account + `, subnetwork: projects/p/regions/europe-north2/subnetworks/s,
      diskSizeGb: 50, startupScript: date, diskKmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k,
      oauthScopes: [storage-ro], spot: true, gpu: {type: nvidia-l4, count: 2}, secureBoot: false,
      privateAddress: static`)}},
	} {
		t.Run(c.expectedPrefix, func(t *testing.T) {
			result := requireUp(t, &mocks.Stack{}, c.config...)
			name := append(result.OfType(mocks.NodePool), result.OfType(mocks.Instance)...)[0].Input("name").(string)
			prefix, _, _ := strings.CutLast(name, "-")
			assert.Equal(t, c.expectedPrefix, prefix)
		})
	}
}

func TestEquivalentSpellingsAndExplicitDefaultsDoNotRotate(t *testing.T) {
	var stack mocks.Stack
	canonical := requireUp(t, &stack, cluster, formatVM("rotation: {token: '7'}"),
		formatPool(`spot: true, diskSizeGb: 50, labels: {a: "1", b: "true"}, tags: [web],
      taints: [{key: k, effect: NoSchedule}], rotation: {token: "7"}`))
	variant := requireUp(t, &stack,
		`poolshift:cluster: {name: " prod", location: europe-west1, releaseChannel: regular,
      deletionProtection: "true"}`,
		`poolshift:vms: {ml: {zone: europe-north2-a, machineType: n4-standard-2,
      image: projects/debian-cloud/global/images/family/debian-12, diskType: hyperdisk-balanced, secureBoot: true,
      privateAddress: ephemeral, rotation: {token: 7}}}`,
		formatPool(`spot: "True", diskSizeGb: "50", labels: {a: 1, b: true}, tags: web,
      taints: [{key: k, effect: NO_SCHEDULE}], rotation: {token: 7}, diskType: pd-balanced, imageType: cos_containerd,
      oauthScopes: [cloud-platform, "https://www.googleapis.com/auth/cloud-platform"], preemptible: false,
      maxPodsPerNode: 110, secureBoot: "yes", reservation: any, kubelet: {cpuCfsQuota: true, cpuManagerPolicy: none},
      metadata: {disable-legacy-endpoints: true}, resourceLabels: {}, sysctls: , gpu: , version: "", nodeCount: 1`))
	assert.Empty(t, variant.Rotated)
	expected, actual := canonical.OfType(mocks.NodePool)[0], variant.OfType(mocks.NodePool)[0]
	for _, path := range []string{"labels", "tags", "taints", "spot", "diskSizeGb"} {
		assert.Equal(t, expected.Input("nodeConfig."+path), actual.Input("nodeConfig."+path), path)
	}
}

func TestSecretConfigStaysSecret(t *testing.T) {
	config := formatVM(fmt.Sprintf("startupScript: %[1]s, metadata: {key: %[1]s}, rotation: {token: %[1]s}", marker))
	plainRecord := requireUp(t, &mocks.Stack{}, config).OfType(priorstate.StashType)[0]
	require.Contains(t, fmt.Sprint(plainRecord.Input("")), marker)

	result := requireUp(t, &mocks.Stack{SecretKeys: []string{"poolshift:vms"}}, config)
	instance := result.OfType(mocks.Instance)[0]
	assert.True(t, instance.IsSecret("metadataStartupScript"))
	assert.True(t, instance.IsSecret("metadata.key"))
	record := result.OfType(priorstate.StashType)[0]
	assert.True(t, record.IsSecret("input"))
	assert.NotContains(t, fmt.Sprint(record.Input("")), marker)
}

func TestPoolChangesDoNotAffectRancherResources(t *testing.T) {
	listRancherInputs := func(result *mocks.Result) (inputs []any) {
		for _, resource := range result.Resources {
			if strings.HasPrefix(resource.Type, "rancher2:") {
				inputs = append(inputs, resource.Input(""), resource.Options.GetReplacementTrigger().AsInterface())
			}
		}
		return inputs
	}
	for _, c := range []struct {
		name, rancher           string
		expectedCredentialCount int
	}{
		{"agent", "poolshift:rancher:", 0},
		{"hosted", formatRancher("mode: hosted, egressRanges: 198.51.100.0/24, pluginVersion: v11.1.0"), 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stack mocks.Stack
			unregistered := requireUp(t, &stack, cluster, web)
			before := requireUp(t, &stack, cluster, web, c.rancher)
			assert.Empty(t, before.Rotated)
			assert.Equal(t, unregistered.OfType(mocks.Cluster)[0].URN, before.OfType(mocks.Cluster)[0].URN)
			after := requireUp(t, &stack, cluster, c.rancher,
				"poolshift:pools: {web: {machineType: e2-standard-8}, jobs: {machineType: e2-small}}")
			assert.Equal(t, []string{"web"}, after.Rotated)
			require.NotEmpty(t, listRancherInputs(before))
			assert.Equal(t, listRancherInputs(before), listRancherInputs(after))

			registration := after.OfType(rancher2.ClusterToken)[0]
			assert.Contains(t, registration.Options.GetAdditionalSecretOutputs(), "clusterRegistrationToken")
			credentials := after.OfType(rancher2.CloudCredentialToken)
			require.Len(t, credentials, c.expectedCredentialCount)
			for _, credential := range credentials {
				assert.True(t, credential.IsSecret("googleCredentialConfig.authEncodedJson"))
				assert.Equal(t, true, registration.Input("gkeConfigV2.imported"))
				assert.Equal(t, "11.1.0", registration.Options.GetVersion())
			}
		})
	}
}

func TestShippedStacksAndDocsExamplesAreValid(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../stack.schema.json")
	require.NoError(t, err)
	validateSchema := func(t *testing.T, stackFile string) error {
		t.Helper()
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(stackFile), &value))
		return schema.Validate(value)
	}
	require.Error(t, validateSchema(t, "config: {poolshift:pools: {web: {machineType: x, spott: true}}}"))
	require.Error(t, validateSchema(t, "config: {poolshift:pool: {}}"))
	require.NoError(t,
		validateSchema(t, "config: {poolshift:pools: {web: {machineType: {secure: x}, diskSizeGb: {secure: x}}}}"))

	type example struct{ name, stackFile string }
	var examples []example
	yamlBlockPattern := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for _, pattern := range []string{"../Pulumi.*.yaml", "../examples/stacks/*.yaml", "../README.md", "../docs/*.md"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			if strings.HasSuffix(path, ".yaml") {
				examples = append(examples, example{path, string(text)})
			}
			for i, block := range yamlBlockPattern.FindAllStringSubmatch(string(text), -1) {
				examples = append(examples, example{fmt.Sprint(path, " ", i), block[1]})
			}
		}
	}
	require.Greater(t, len(examples), 8)
	for _, example := range examples {
		t.Run(example.name, func(t *testing.T) {
			var stack mocks.Stack
			require.NoError(t, stack.LoadConfig(example.stackFile))
			result, err := stack.Up(stacks.Deploy)
			require.NoError(t, err)
			assert.NotEmpty(t, result.Outputs)
			assert.NoError(t, validateSchema(t, example.stackFile))
		})
	}
}
