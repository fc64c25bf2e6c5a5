package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// optionEdit is the options of a pool before and after one of them is changed.
type optionEdit struct{ from, to string }

const (
	scaling   = "autoscaling: {min: 1, max: 2}"
	gpu       = "gpu: {type: nvidia-tesla-t4"
	sharedGPU = gpu + ", sharing: TIME_SHARING, maxSharedClients: 2}"
	blueGreen = "upgrade: {blueGreen: {"
)

// optionEdits has a row for each pool option that is passed to the provider.
var optionEdits = map[string]optionEdit{
	"machineType":                {"machineType: n2-standard-2", "machineType: n2-standard-4"},
	"nodeCount":                  {"", "nodeCount: 2"},
	"autoscaling.min":            {scaling, "autoscaling: {min: 2, max: 2}"},
	"autoscaling.max":            {scaling, "autoscaling: {min: 1, max: 3}"},
	"autoscaling.totalMin":       {"autoscaling: {totalMax: 2}", "autoscaling: {totalMin: 1, totalMax: 2}"},
	"autoscaling.totalMax":       {"", "autoscaling: {totalMax: 3}"},
	"autoscaling.locationPolicy": {scaling, "autoscaling: {min: 1, max: 2, locationPolicy: ANY}"},
	"zones":                      {"", "zones: [europe-west1-b, europe-west1-c]"},
	"diskSizeGb":                 {"", "diskSizeGb: 50"},
	"diskType":                   {"", "diskType: pd-ssd"},
	"diskKmsKey":                 {"", "diskKmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k"},
	"imageType":                  {"", "imageType: UBUNTU_CONTAINERD"},
	"version":                    {"", "version: 1.33.5-gke.100"},
	"spot":                       {"", "spot: true"},
	"preemptible":                {"", "preemptible: true"},
	"serviceAccount":             {"", "serviceAccount: other@sandbox-project.iam.gserviceaccount.com"},
	"oauthScopes":                {"", "oauthScopes: [storage-ro]"},
	"exposeNodeIdentity":         {"", "exposeNodeIdentity: true"},
	"labels":                     {"labels: {tier: web}", ""},
	"taints.key":                 {"", "taints: [{key: a, effect: NoSchedule}]"},
	"taints.value": {
		"taints: [{key: a, effect: NoSchedule}]", "taints: [{key: a, value: b, effect: NoSchedule}]",
	},
	"taints.effect": {
		"taints: [{key: a, effect: NoExecute}]", "taints: [{key: a, effect: PreferNoSchedule}]",
	},
	"tags":                             {"", "tags: [web]"},
	"resourceLabels":                   {"", "resourceLabels: {team: web}"},
	"metadata":                         {"", "metadata: {note: hello}"},
	"gpu.type":                         {"", gpu + "}"},
	"gpu.count":                        {gpu + "}", gpu + ", count: 2}"},
	"gpu.driverVersion":                {gpu + "}", gpu + ", driverVersion: LATEST}"},
	"gpu.partitionSize":                {gpu + "}", gpu + ", partitionSize: 1g.5gb}"},
	"gpu.sharing":                      {sharedGPU, gpu + ", sharing: MPS, maxSharedClients: 2}"},
	"gpu.maxSharedClients":             {sharedGPU, gpu + ", sharing: TIME_SHARING, maxSharedClients: 4}"},
	"localSsds.count":                  {"", "localSsds: {count: 1}"},
	"localSsds.use":                    {"localSsds: {count: 1}", "localSsds: {count: 1, use: block}"},
	"maxPodsPerNode":                   {"", "maxPodsPerNode: 32"},
	"podRange":                         {"", "podRange: more-pods"},
	"secureBoot":                       {"", "secureBoot: false"},
	"integrityMonitoring":              {"", "integrityMonitoring: false"},
	"confidential":                     {"", "confidential: true"},
	"gvnic":                            {"", "gvnic: true"},
	"imageStreaming":                   {"", "imageStreaming: true"},
	"minCpuPlatform":                   {"", "minCpuPlatform: Intel Ice Lake"},
	"reservation":                      {"", "reservation: ours"},
	"compactPlacement":                 {"", "compactPlacement: true"},
	"kubelet.cpuManagerPolicy":         {"", "kubelet: {cpuManagerPolicy: static}"},
	"kubelet.cpuCfsQuota":              {"", "kubelet: {cpuCfsQuota: false}"},
	"kubelet.cpuCfsQuotaPeriod":        {"", "kubelet: {cpuCfsQuotaPeriod: 50ms}"},
	"kubelet.podPidsLimit":             {"", "kubelet: {podPidsLimit: 4096}"},
	"kubelet.readOnlyPort":             {"", "kubelet: {readOnlyPort: true}"},
	"extra":                            {"", "extra: {nodeConfig: {advancedMachineFeatures: {threadsPerCore: 1}}}"},
	"sysctls":                          {"", "sysctls: {net.core.somaxconn: 4096}"},
	"autoRepair":                       {"", "autoRepair: false"},
	"autoUpgrade":                      {"", "autoUpgrade: false"},
	"upgrade.maxSurge":                 {"", "upgrade: {maxSurge: 3}"},
	"upgrade.maxUnavailable":           {"", "upgrade: {maxUnavailable: 1}"},
	"upgrade.blueGreen.batchNodeCount": {"", blueGreen + "batchNodeCount: 2}}"},
	"upgrade.blueGreen.batchPercent":   {blueGreen + "}}", blueGreen + "batchPercent: 25}}"},
	"upgrade.blueGreen.batchSoak":      {blueGreen + "}}", blueGreen + "batchSoak: 1m}}"},
	"upgrade.blueGreen.soak":           {blueGreen + "}}", blueGreen + "soak: 2h}}"},
}

type schemaNode struct {
	Change               string `json:"x-change"`
	Properties           map[string]schemaNode
	Items                *schemaNode
	AdditionalProperties json.RawMessage
}

// readChangeKinds returns the schema's x-change value for each pool option, by its path.
func readChangeKinds(t *testing.T) map[string]string {
	t.Helper()
	text, err := os.ReadFile("../../stack.schema.json")
	require.NoError(t, err)
	var root, pool schemaNode
	require.NoError(t, json.Unmarshal(text, &root))
	require.NoError(t, json.Unmarshal(root.Properties["config"].Properties["poolshift:pools"].AdditionalProperties, &pool))
	changes := map[string]string{}
	var visitNode func(path, change string, node schemaNode)
	visitNode = func(path, change string, node schemaNode) {
		if node = *cmp.Or(node.Items, &node); len(node.Properties) == 0 {
			changes[path] = change
		}
		for key, child := range node.Properties {
			visitNode(path+"."+key, change, child)
		}
	}
	for key, option := range pool.Properties {
		// These options configure Poolshift itself, and are not passed to the provider.
		if key != "rotation" && key != "drain" && key != "replaces" && key != "after" {
			visitNode(key, option.Change, option)
		}
	}
	return changes
}

func TestEveryOptionRotatesOrUpdatesInPlace(t *testing.T) {
	t.Parallel()
	changes, paths := readChangeKinds(t), slices.Sorted(maps.Keys(optionEdits))
	require.ElementsMatch(t, paths, slices.Collect(maps.Keys(changes)), "each option needs a row in optionEdits")
	formatKey := func(i int) string { return fmt.Sprint("p", i) }
	formatConfig := func(selectOptions func(optionEdit) string) string {
		var pools []string
		for i, path := range paths {
			options := []string{"drain: {enabled: false}", selectOptions(optionEdits[path])}
			if path != "machineType" {
				options = slices.Insert(options, 0, "machineType: n2-standard-2")
			}
			pools = append(pools, formatKey(i)+": {"+strings.Join(options, ", ")+"}")
		}
		return testenv.FormatAttachedStackFile(zone, strings.Join(pools, ", "))
	}
	// The provider stack gets the same inputs with a constant name, which shows how the provider alone applies each
	// edit.
	provider := startStack(t, formatConfig(func(e optionEdit) string {
		return e.from
	}), withoutKubernetes, withTestProgram)
	poolshift := startStack(t, formatConfig(func(e optionEdit) string { return e.from }), withoutKubernetes)
	for _, s := range []*stack{provider, poolshift} {
		s.shell.setEnv("PULUMI_SKIP_CHECKPOINTS", "true")
		s.env.Cloud.CreateReservation(zone, "ours", 1)
	}
	updateBothStacks := func() (poolshiftWrites, providerWrites []cloud.Event) {
		poolshift.pulumi.runUp()
		var resources []rawResource
		for _, pool := range poolshift.pulumi.listStoredPools() {
			name, _, _ := strings.Cut(pool.Inputs["name"].(string), "-")
			pool.Inputs["name"] = name + "-bare"
			delete(pool.Inputs, "initialNodeCount")
			// GKE adds values to these two fields. Unless they are ignored, the provider recreates the nodes on every
			// edit.
			ignoredPaths := map[string]string{
				"resourceLabels": "nodeConfig.resourceLabels", "kubelet": "nodeConfig.kubeletConfig",
			}
			i, _ := strconv.Atoi(name[1:])
			delete(ignoredPaths, strings.Split(paths[i], ".")[0])
			resources = append(resources, rawResource{poolType, name, pool.Inputs, slices.Collect(maps.Values(ignoredPaths))})
		}
		provider.shell.writeJSON(rawResourcesFile, resources)
		provider.pulumi.runUp()
		return poolshift.cloud.takeWrites(), provider.cloud.takeWrites()
	}
	updateBothStacks()
	poolshift.setConfig(formatConfig(func(e optionEdit) string { return e.to }))
	poolshiftWrites, providerWrites := updateBothStacks()

	for i, path := range paths {
		listEffects := func(events []cloud.Event) (effects []string) {
			for _, event := range events {
				if !strings.HasPrefix(event.Name, formatKey(i)+"-") {
					continue
				}
				if event.Detail == cloud.NodesRecreated {
					effects = append(effects, event.Detail)
				} else {
					effects = append(effects, event.Action)
				}
			}
			return slices.Compact(effects)
		}
		inPlaceEffects := []string{cloud.Update}
		switch changes[path] {
		case "rotates":
			assert.Equal(t, []string{cloud.Create, cloud.Delete}, listEffects(poolshiftWrites), path)
			assert.NotEqual(t, inPlaceEffects, listEffects(providerWrites),
				"the provider changes %s in place, so it need not rotate", path)
		case "in place":
			assert.Equal(t, inPlaceEffects, listEffects(poolshiftWrites), path)
			assert.Equal(t, inPlaceEffects, listEffects(providerWrites), path)
		default:
			t.Errorf("%s is not classified", path)
		}
	}
	pidsLimitPool := poolshift.cloud.requirePool(formatKey(slices.Index(paths, "kubelet.podPidsLimit")))
	assert.True(t, pidsLimitPool.Config.KubeletConfig.CpuCfsQuota, "CPU limits are enforced")

	// GKE has added labels, a kubelet block and a GPU taint to these pools, and now upgrades them.
	poolshift.cloud.setFault(cloud.AutoUpgrade, true)
	poolshift.requireNoChanges("--refresh")
	poolshift.requireNoChanges("--refresh")
	assert.Zero(t, poolshift.env.Cloud.KubernetesCalls.Load())
}

func TestEditsThatDependOnCurrentPoolState(t *testing.T) {
	t.Parallel()
	formatConfig := func(options string) string {
		return testenv.FormatAttachedStackFile(region,
			"web: {machineType: e2-standard-2, version: 1.34.3-gke.100, "+options+"}")
	}
	s := startStack(t, formatConfig(""))
	s.pulumi.runUp()
	s.cloud.discardWrites()
	assert.Zero(t, s.env.Cloud.KubernetesCalls.Load(), "an update that removes no pool makes no Kubernetes call")

	s.setConfig(formatConfig("zones: [europe-west1-d, europe-west1-c, europe-west1-b], " +
		"diskSizeGb: '100', diskType: pd-balanced, oauthScopes: cloud-platform"))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "explicit defaults change nothing")

	s.cloud.setFault(cloud.AutoUpgrade, true)
	upgradedVersion := s.cloud.requirePool("web").Version
	s.setConfig(formatConfig("zones: [europe-west1-b, europe-west1-c]"))
	requireOutputContains(t, s.pulumi.runUp(), "zones: europe-west1-d is removed")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assert.Equal(t, upgradedVersion, s.cloud.requirePool("web").Version,
		"a rotation does not downgrade to the pinned version")

	s.setConfig(formatConfig("zones: [europe-west1-b, europe-west1-c], taints: [{key: a, effect: NO_EXECUTE}]"))
	requireOutputContains(t, s.pulumi.runUp(), "one with NoExecute is added")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	s.requireNoChanges("--refresh")

	s.pulumi.requireError(slices.Concat(upArgs, []string{"--replace", s.pulumi.listStoredPools()[0].URN}),
		"under its own name", "rotation.token")
	assert.Empty(t, s.cloud.takeWrites())

	require.NoError(t, s.env.Cloud.DeletePool(s.cloud.requirePool("web").Name))
	waitUntil(t, "the pool is deleted", func() bool { return len(s.env.Cloud.Pools()) == 0 })
	requireOutputContains(t, s.pulumi.runUp("--refresh"), "is no longer in Pulumi's state")
	s.cloud.requirePool("web")
}
