package stacks_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

// formatEntries returns a YAML map of count entries that all have the given value.
func formatEntries(count int, value string) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf("k%d: %s", i, value)
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func assertConfigIsRejected(t *testing.T, expectedError string, config ...string) {
	t.Helper()
	result, err := runUp(t, &mocks.Stack{}, config...)
	require.ErrorContains(t, err, expectedError)
	assert.Empty(t, result.Resources)
}

type invalidOptionCase struct{ options, expectedError string }

// runInvalidOptionCases runs a subtest for each case. pathPrefix precedes each expectedError.
func runInvalidOptionCases(
	t *testing.T, pathPrefix string, newConfig func(options string) []string, cases []invalidOptionCase,
) {
	t.Helper()
	for _, c := range cases {
		t.Run(fmt.Sprintf("%.80s", c.options), func(t *testing.T) {
			assertConfigIsRejected(t, pathPrefix+c.expectedError, newConfig(c.options)...)
		})
	}
}

func TestInvalidConfigIsRejected(t *testing.T) {
	const hostedRancher = "poolshift:rancher: {mode: hosted}"
	// The library has its own limit, which must equal the one in the reference.
	poolLimit := specs.GetLimit[stacks.Config]("Pools")
	type config = []string
	for _, c := range []struct {
		expectedError string
		config        config
	}{
		{`poolshift:pool: unknown key; did you mean "poolshift:pools"?`, config{cluster, web, "poolshift:pool: {}"}},
		{`project:pools: is not read; the key is "poolshift:pools"`, config{cluster, web, "project:pools: {}"}},
		{"poolshift:cluster: required", config{web}},
		{"poolshift:pools: required", config{cluster}},
		{"poolshift:pools: expected a map, found a list", config{cluster, "poolshift:pools: [web]"}},
		{"poolshift:pools.web.machineType: required", config{cluster, "poolshift:pools: {web: }"}},
		{
			`poolshift:pools.Web_1: "Web_1" is not a valid name: use at most 25`,
			config{cluster, "poolshift:pools: {Web_1: {machineType: e2-small}}"},
		},
		{"poolshift:vms: 501 VMs; the limit is 500", config{"poolshift:vms: " + formatEntries(501, "{}")}},
		{
			fmt.Sprintf("poolshift:pools: %d pools; the limit is %d", poolLimit+1, poolLimit),
			config{cluster, "poolshift:pools: " + formatEntries(poolLimit+1, "{}")},
		},
		{
			"another pool replaces old",
			config{cluster, "poolshift:pools: " + formatEntries(2, "{machineType: e2-small, replaces: old}")},
		},
		{`gcp:project: "My Project" is not a project ID`, config{cluster, web, "gcp:project: My Project"}},
		{
			"a cycle: a after b after a",
			config{cluster, "poolshift:pools: " +
				"{a: {machineType: e2-small, after: [b]}, b: {machineType: e2-small, after: [a]}}"},
		},
		{
			`poolshift:pools.a.after[0]: there is no pool "b"`,
			config{cluster, "poolshift:pools: {a: {machineType: e2-small, after: [b]}}"},
		},
		{
			"poolshift:poolDefaults.diskSizeGb: 5 is outside",
			config{cluster, web, "poolshift:poolDefaults: {diskSizeGb: 5}"},
		},
		{"poolshift:poolDefaults.spott: unknown key", config{cluster, web, "poolshift:poolDefaults: {spott: true}"}},
		{"poolshift:poolDefaults: after and replaces", config{cluster, web, "poolshift:poolDefaults: {replaces: old}"}},
		{
			"poolshift:network.webhookPorts: applies only to a cluster with private nodes",
			config{formatCluster("privateNodes: false"), web, "poolshift:network: {webhookPorts: 8443}"},
		},
		{
			"poolshift:network.webhookPorts[0]: 70000 is outside",
			config{cluster, web, "poolshift:network: {webhookPorts: [70000]}"},
		},
		{"poolshift:vms.ml.extra.labels: Poolshift sets this field", config{formatVM("extra: {labels: {a: b}}")}},
		{"gcp:project: required", config{cluster, web, "gcp:project: ''"}},
		{"poolshift:deployments: cannot be combined with cluster", config{cluster, web, "poolshift:deployments: {}"}},
		{
			"hosted mode Rancher cannot reach a private endpoint; use mode: agent",
			config{formatCluster("privateEndpoint: true"), web, hostedRancher},
		},
		{
			"zonal cluster with extra zones; use mode: agent",
			config{
				"poolshift:cluster: {name: a, location: europe-west1-b, zones: [europe-west1-c]}", web, hostedRancher,
			},
		},
	} {
		t.Run(c.expectedError, func(t *testing.T) { assertConfigIsRejected(t, c.expectedError, c.config...) })
	}
}

func TestInvalidPoolOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{cluster, formatPool(options)} }
	runInvalidOptionCases(t, "poolshift:pools.web.", newConfig, []invalidOptionCase{
		{"sandbox: gvisor", "sandbox: unknown key; docs/reference.md lists the options"},
		{"diskSize: 50", `diskSize: unknown key; did you mean "diskSizeGb"?`},
		{"autoscaling: {Max: 3}", `autoscaling.Max: unknown key; did you mean "max"?`},
		{"diskSizeGb: 50GB", `diskSizeGb: "50GB" is not an integer`},
		{"diskSizeGb: 5", "diskSizeGb: 5 is outside 12 to 65536"},
		{"nodeCount: 1001", "nodeCount: 1001 is outside 0 to 1000"},
		{"spot: maybe", `spot: "maybe" is not a boolean`},
		{"spot: [true]", "spot: expected a scalar, found a list"},
		{"spot: true, preemptible: true", "preemptible: set either"},
		{"version: 1.30", `version: "1.3" is not a GKE version`},
		{"drain: {timeout: 45}", `drain.timeout: "45" is not a positive duration`},
		{"drain: {soak: -1m}", `drain.soak: "-1m" is not a positive duration`},
		{"drain: {startTimeout: 0s}", `drain.startTimeout: "0s" is not a positive duration`},
		{"drain: {overlap: 0}", `drain.overlap: "0" is not a count from 1`},
		{"drain: {overlap: 150%}", `drain.overlap: "150%" is not a count`},
		{"drain: {overlap: 2, surge: false}", "drain.overlap: has no effect"},
		{"drain: {timeout: 200h}", "drain.timeout: 200h0m0s is outside"},
		{"nodeCount: 1, autoscaling: {max: 2}", "nodeCount: set either"},
		{"autoscaling: {min: 3, max: 2}", "autoscaling.min: 3 is above max"},
		{"autoscaling: {totalMin: 3, totalMax: 2}", "autoscaling.totalMin: 3 is above"},
		{"autoscaling: {min: 1, totalMax: 2}", "autoscaling: set either"},
		{"autoscaling: {min: 1}", "autoscaling: needs max"},
		{"zones: [us-east1-b]", "zones[0]: us-east1-b is not in the cluster's region"},
		{"diskType: hyperdisk-balanced", "diskType: e2 machines cannot use"},
		{"diskKmsKey: key", `diskKmsKey: "key" is not a key name`},
		{"serviceAccount: default", `serviceAccount: "default" is not an email`},
		{"labels: {a: 'x,y=z'}", "labels.a: bad value"},
		{"labels: {'a b': c}", "labels.a b: bad key"},
		{"labels: {poolshift.io/pool: x}", "labels.poolshift.io/pool: Poolshift sets"},
		{"labels: " + formatEntries(257, "x"), "labels: 257 entries; the limit is 256"},
		{"taints: [{key: a, effect: Never}]", `taints[0].effect: "Never" is not one of NoSchedule`},
		{"taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]", "taints[1]: an earlier taint"},
		{"tags: [Web]", `tags[0]: "Web" is not a valid name`},
		{"resourceLabels: {team: Web}", "resourceLabels.team: a Google Cloud label"},
		{"metadata: {kube-env: x}", "metadata.kube-env: this key is reserved"},
		{"metadata: {a.b: x}", "metadata.a.b: a metadata key"},
		{"gpu: {count: 1}", "gpu.type: required"},
		{"gpu: {type: x, sharing: MPS}", "gpu.sharing: sharing and maxSharedClients"},
		{"kubelet: {cpuCfsQuotaPeriod: 2s}", "kubelet.cpuCfsQuotaPeriod: 2s is outside"},
		{"diskSizeGb: 12, version: '1.37'", "diskSizeGb: from version 1.36.3-gke.1480000 on, GKE needs at least 15"},
		{"labels: " + formatEntries(20, strings.Repeat("x", 60)), "labels: the keys and values together are over"},
		{
			"metadata: {a: " + strings.Repeat("x", 33<<10) + "}",
			"metadata.a: the value exceeds Google's limit of 32 KiB",
		},
		{"metadata: {common-psm1: x}", "metadata.common-psm1: this key is reserved"},
		{"extra: [a]", "extra: expected a map"},
		{
			"extra: {nodeConfig: {loggingVarient: x}}",
			`extra.nodeConfig.loggingVarient: unknown key; did you mean "loggingVariant"?`,
		},
		{
			"extra: {nodeConfig: {hugepages: 1}}",
			"extra.nodeConfig.hugepages: unknown key; the pinned pulumi-gcp has no such field",
		},
		{"extra: {nodeConfig: {machineType: x}}", "extra.nodeConfig.machineType: Poolshift sets this field"},
		{
			"extra: {nodeConfig: {kubeletConfig: {cpuManagerPolicy: none}}}",
			"extra.nodeConfig.kubeletConfig: Poolshift sets this field",
		},
		{"extra: {name: x}", "extra.name: Poolshift sets this field"},
		{
			"extra: {queuedProvisioning: {enabled: soon}}",
			`extra.queuedProvisioning.enabled: "soon" is not a boolean`,
		},
		{
			"extra: {nodeConfig: {advancedMachineFeatures: {enableNestedVirtualization: true}}}",
			"extra.nodeConfig.advancedMachineFeatures.threadsPerCore: required",
		},
		{"autoUpgrade: false", "autoUpgrade: GKE requires it"},
		{"upgrade: {maxSurge: 0}", "upgrade: maxSurge and maxUnavailable"},
		{"upgrade: {maxSurge: 1, blueGreen: {}}", "upgrade: set either blueGreen"},
		{"upgrade: {blueGreen: {batchPercent: 5, batchNodeCount: 1}}", "upgrade.blueGreen: set either"},
		{"replaces: old, drain: {enabled: false}", "replaces: needs drain.enabled"},
		{"rotation: {schedule: sometimes}", `rotation.schedule: "sometimes" is not a schedule`},
	})
}

func TestInvalidClusterOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{formatCluster(options), web} }
	runInvalidOptionCases(t, "poolshift:cluster.", newConfig, []invalidOptionCase{
		{"authorizedNetworks: [1.2.3.4]", `authorizedNetworks[0]: "1.2.3.4" is not an IPv4 range`},
		{"authorizedNetworks: [1.2.3.4/24]", "authorizedNetworks[0]: 1.2.3.4/24 has host bits set"},
		{"controlPlaneRange: 172.16.0.0/24", "controlPlaneRange: must be a /28"},
		{"existing: true, gatewayApi: true", "gatewayApi: cannot be set on an existing cluster"},
		{"privateNodes: false, privateEndpoint: true", "privateEndpoint: needs privateNodes"},
		{"logging: [WORKLOADS]", "logging: must include SYSTEM_COMPONENTS"},
		{"rbacSecurityGroup: sre@example.com", `rbacSecurityGroup: "sre@example.com" is not of the form`},
		{"gatewayApi: true, addons: {httpLoadBalancing: false}", "gatewayApi: needs addons.httpLoadBalancing"},
		{
			"managedPrometheus: false, monitoring: [SYSTEM_COMPONENTS, POD]",
			"monitoring[1]: POD needs managedPrometheus",
		},
		{"notificationTopic: notices", `notificationTopic: "notices" is not of the form projects/P/topics/T`},
		{"registryProjects: [My Images]", `registryProjects[0]: "My Images" is not a project ID`},
		{
			"registryProjects: [acme-images], nodeServiceAccount: a@b.c",
			"registryProjects: applies only to the node account that Poolshift creates",
		},
		{"extra: {enableAutopilot: true}", "extra.enableAutopilot: Poolshift sets this field"},
		{"existing: true, extra: {enableTpu: true}", "extra: cannot be set on an existing cluster"},
		{
			"maintenance: {exclusions: {a: {start: 2027-01-01, end: 2027-04-15}}}",
			"maintenance.exclusions: GKE needs 48 hours",
		},
		{
			"maintenance: {duration: 4h, days: [SUN], exclusions: {a: {start: 2027-01-01, end: 2027-01-20}}}",
			"maintenance.exclusions: GKE needs 48 hours",
		},
		{
			"maintenance: {exclusions: " + formatEntries(4, "{start: 2027-01-01, end: 2027-01-02}") + "}",
			"maintenance.exclusions: GKE allows at most 3",
		},
		{
			"releaseChannel: NONE, " +
				"maintenance: {exclusions: {a: {start: 2027-01-01, end: 2027-01-02, scope: NO_MINOR_UPGRADES}}}",
			"maintenance.exclusions.a.scope: needs a release channel",
		},
		{"maintenance: {start: 3am}", `maintenance.start: "3am" is not a time of day`},
		{"maintenance: {duration: 1h}", "maintenance.duration: 1h0m0s is outside"},
		{
			"maintenance: {exclusions: {a: {start: soon, end: 2027-01-01}}}",
			"maintenance.exclusions.a.start: is not a date",
		},
		{
			"maintenance: {exclusions: {a: {start: 2027-02-01, end: 2027-01-01}}}",
			"maintenance.exclusions.a.end: is not after start",
		},
	})
}

func TestInvalidNetworkOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{cluster, web, formatNetwork(options)} }
	runInvalidOptionCases(t, "poolshift:network.", newConfig, []invalidOptionCase{
		{"pods: 10.0.0.0/14", "pods: 10.0.0.0/14 overlaps nodes"},
		{"pods: 10.4.0.0/24", "pods: 10.4.0.0/24 is too small for a rotation"},
		{"vmRanges: {europe: 10.9.0.0/20}", `vmRanges.europe: "europe" is not a region`},
		{"existing: {network: a, subnetwork: b}, nat: false", "nat: cannot be set on an existing network"},
		{"existing: {network: a, subnetwork: b, hostProject: host}", "existing.podRange: required in a Shared VPC"},
	})
}

func TestInvalidVMOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{formatVM(options)} }
	runInvalidOptionCases(t, "poolshift:vms.ml.", newConfig, []invalidOptionCase{
		{"diskType: pd-ssd", "diskType: n4 machines cannot use"},
		{"dataDisks: {data: {sizeGb: 10, type: pd-ssd}}", "dataDisks.data.type: n4 machines cannot use"},
		{"publicAddress: true", `publicAddress: "true" is neither`},
		{"metadata: {startup-script: date}", "metadata.startup-script: this key is reserved"},
		{"subnetwork: projects/p/regions/us-east1/subnetworks/s", "subnetwork: is not in the region"},
		{"startupScript: " + strings.Repeat("x", 300<<10), "startupScript: exceeds"},
	})
}

func TestInvalidRancherOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{cluster, web, formatRancher(options)} }
	runInvalidOptionCases(t, "poolshift:rancher.", newConfig, []invalidOptionCase{
		{"pluginVersion: 9.1.0", "pluginVersion: 9.1.0 is older than 9.2.0"},
		{"pluginVersion: latest", `pluginVersion: "latest" is not a version`},
		{"mode: hosted", "mode: in hosted mode Rancher calls the control plane's IP endpoint"},
		{"credentialId: x", "mode: egressRanges, credentialId"},
		{"members: [{role: cluster-owner}]", "members[0]: set either user or group"},
		{"members: [{role: a, group: sre}]", `members[0].group: "sre" is not a principal`},
		{"members: [{role: a, user: b}, {role: a, user: b}]", "members[1]: is listed twice"},
		{"mode: hosted, credentialKey: key.json", "credentialKey: is not JSON"},
		{"mode: hosted, credentialKey: '{}', credentialId: x", "credentialKey: set either"},
		{"mode: hosted, credentialId: x, keyToken: y", "keyToken: applies only"},
	})
}

func TestInvalidDeploymentsOptionsAreRejected(t *testing.T) {
	newConfig := func(options string) []string { return []string{"poolshift:deployments: {" + options + "}"} }
	runInvalidOptionCases(t, "poolshift:deployments.", newConfig, []invalidOptionCase{
		{"stack: stack", "stack: is this stack"},
		{"stack: prod", "organization: required"},
		{`stack: 'a") || ("'`, `stack: "a\") || (\"" is not a Pulumi name`},
		{"stack: " + strings.Repeat("x", 60), "stack: the organization, project and stack names are"},
		{"repository: 'https://token@host/a/b'", "repository: is neither"},
		{"cron: daily", `cron: "daily" is not five cron fields`},
		{"manages: pools", "serviceAccounts: required for pools"},
	})
}

func TestAllProblemsAreReportedTogether(t *testing.T) {
	t.Setenv("POOLSHIFT_NOW", "tomorrow")
	_, err := runUp(t, &mocks.Stack{},
		"poolshift:cluster: {name: Prod}", formatPool("spott: 1, diskSizeGb: 1"), formatVM("spot: 2"))
	require.Error(t, err)
	for _, path := range []string{
		"cluster.name", "cluster.location", "pools.web.spott", "pools.web.diskSizeGb", "vms.ml.spot", "POOLSHIFT_NOW",
	} {
		assert.Contains(t, err.Error(), path+":")
	}
}

// The stack's own decisions must use the same canonical values as the components.
func TestStackReadsNormalizedOptions(t *testing.T) {
	listURNs := func(result *mocks.Result) (urns []string) {
		for _, resource := range result.Resources {
			urns = append(urns, resource.URN)
		}
		return urns
	}
	var stack mocks.Stack
	canonical := requireUp(t, &stack, formatCluster("securityPosture: DISABLED"), web, formatVM(""),
		formatRancher("mode: hosted, egressRanges: 198.51.100.0/24, credentialId: 'a:b'"))
	variant := requireUp(t, &stack, web,
		"poolshift:cluster: {name: prod, location: ' europe-west1', securityPosture: ' disabled'}",
		strings.Replace(formatVM("subnetwork: ' '"), "europe-north2-a", "'europe-north2-a '", 1),
		formatRancher("mode: ' Hosted', egressRanges: 198.51.100.0/24, credentialId: 'a:b '"))
	assert.Equal(t, listURNs(canonical), listURNs(variant))
}
