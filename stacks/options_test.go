package stacks_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

// This file builds a valid config around any one option, for tests that iterate over all options.

const (
	// marker is the value that tests search for, to find a leaked secret.
	marker = "hunter2"
	kmsKey = "projects/hunter2/locations/l/keyRings/r/cryptoKeys/k"
	email  = "hunter2@acme.iam.gserviceaccount.com"

	clusterBaseConfig = `{cluster: {name: prod, location: europe-west1}, pools: {k: {machineType: n2-standard-4}},
		rancher: {}, vms: {k: {zone: europe-west1-b, machineType: n2-standard-2, image: debian-cloud/debian-12}}}`
	deploymentsBaseConfig = `{deployments: {organization: acme, stack: prod, repository: acme/infra,
		serviceAccounts: [a@b.c]}}`
)

// sampleValues holds, by path, the values of the options for which getSampleValue cannot derive a valid one.
var sampleValues = map[string]any{
	"cluster.location":                       "europe-west1-b",
	"cluster.nodeServiceAccount":             email,
	"cluster.zones.0":                        "europe-west1-d",
	"cluster.version":                        "1.97",
	"cluster.controlPlaneRange":              "172.19.7.0/28",
	"cluster.authorizedNetworks.0":           "203.0.113.0/24",
	"cluster.maintenance.start":              "03:17",
	"cluster.maintenance.duration":           "7h",
	"cluster.secretsKmsKey":                  kmsKey,
	"cluster.maintenance.exclusions.k.start": "2031-01-07",
	"cluster.maintenance.exclusions.k.end":   "2033-01-07",
	"cluster.rbacSecurityGroup":              "gke-security-groups@hunter2.com",
	"cluster.logging.0":                      "NONE",
	"cluster.monitoring.0":                   "NONE",
	"cluster.notificationTopic":              "projects/p/topics/hunter2",

	"pools.k.machineType":               "n2-hunter2",
	"pools.k.zones.0":                   "europe-west1-d",
	"pools.k.diskKmsKey":                kmsKey,
	"pools.k.version":                   "1.97",
	"pools.k.serviceAccount":            email,
	"pools.k.kubelet.cpuCfsQuotaPeriod": "73ms",
	"pools.k.rotation.schedule":         "17 3 * * SUN",
	"pools.k.rotation.timeZone":         "Asia/Tokyo",
	"pools.k.drain.overlap":             "73%",
	"pools.k.after.0":                   "hunter2",

	"vms.k.zone":               "europe-west1-d",
	"vms.k.machineType":        "n2-hunter2",
	"vms.k.image":              "acme/hunter2",
	"vms.k.diskKmsKey":         kmsKey,
	"vms.k.subnetwork":         "projects/p/regions/europe-west1/subnetworks/hunter2",
	"vms.k.serviceAccount":     email,
	"vms.k.privateAddress":     "10.99.0.7",
	"vms.k.publicAddress":      "203.0.113.7",
	"vms.k.dataDisks.k.kmsKey": kmsKey,
	"vms.k.rotation.schedule":  "17 3 * * SUN",
	"vms.k.rotation.timeZone":  "Asia/Tokyo",

	"network.nodes":                 "10.97.0.0/20",
	"network.pods":                  "10.96.0.0/14",
	"network.services":              "10.97.0.0/20",
	"network.vmRanges.europe-west1": "10.97.0.0/20",

	"rancher.members.0.group": "okta_group://hunter2",
	"rancher.egressRanges.0":  "203.0.113.0/24",
	"rancher.pluginVersion":   "11.97.0",
	"rancher.credentialKey":   `{"key": "hunter2"}`,

	"deployments.repository":        "acme/hunter2",
	"deployments.cron":              "17 * * * *",
	"deployments.serviceAccounts.0": email,
}

// extraFieldPaths holds the path of one string field of the provider for each option named extra.
var extraFieldPaths = map[string]string{
	"cluster.extra": ".fleet.project",
	"pools.k.extra": ".nodeConfig.nodeGroup",
	"vms.k.extra":   ".hostname",
}

// alternateValues holds, by path, the values that getAlternateValue cannot derive.
var alternateValues = map[string]any{
	"cluster.logging.0":         "SYSTEM_COMPONENTS",
	"cluster.monitoring.0":      "SYSTEM_COMPONENTS",
	"pools.k.rotation.timeZone": "Asia/Dubai",
	"vms.k.rotation.timeZone":   "Asia/Dubai",
}

const hostedRancherConfig = "{rancher: {mode: hosted}, cluster: {authorizedNetworks: [198.51.100.0/24]}}"

// prerequisites holds the config that the options with a path prefix require. The longest matching prefix is used.
var prerequisites = map[string]string{
	"cluster.maintenance.exclusions": "{cluster: {maintenance: {exclusions: " +
		"{k: {start: 2030-01-01, end: 2034-01-01, scope: NO_MINOR_UPGRADES}}}}}",
	"cluster.maintenance.exclusions.k.scope": "{cluster: {maintenance: {exclusions: " +
		"{k: {start: 2030-01-01, end: 2030-01-02}}}}}",

	"pools.k.autoscaling":       "{pools: {k: {autoscaling: {max: 1000}}}}",
	"pools.k.autoscaling.total": "{pools: {k: {autoscaling: {totalMax: 15000}}}}",
	"pools.k.after":             "{pools: {hunter2: {machineType: n2-standard-4}, other: {machineType: n2-standard-4}}}",
	"pools.k.autoUpgrade":       "{cluster: {releaseChannel: NONE}}",
	"pools.k.taints":            "{pools: {k: {taints: [{key: a, effect: NoSchedule}]}}}",
	"pools.k.gpu":               "{pools: {k: {gpu: {type: a, sharing: MPS, maxSharedClients: 2}}}}",
	"pools.k.localSsds":         "{pools: {k: {localSsds: {count: 1}}}}",
	"pools.k.rotation":          "{pools: {k: {rotation: {schedule: '0 3 * * *'}}}}",
	"vms.k.oauthScopes":         "{vms: {k: {serviceAccount: a@b.c}}}",
	"vms.k.gpu":                 "{vms: {k: {gpu: {type: a}}}}",
	"vms.k.dataDisks":           "{vms: {k: {dataDisks: {k: {sizeGb: 10}}}}}",
	"vms.k.rotation":            "{vms: {k: {rotation: {schedule: '0 3 * * *'}}}}",
	"network.existing":          "{network: {existing: {network: a, subnetwork: b, podRange: c}}}",
	"rancher.members":           "{rancher: {members: [{role: a, user: b}]}}",
	"rancher.members.0.group":   "{rancher: {members: [{role: a}]}}",
	"rancher.mode":              hostedRancherConfig,
	"rancher.egressRanges":      hostedRancherConfig,
	"rancher.credential":        hostedRancherConfig,
	"rancher.keyToken":          hostedRancherConfig,
}

// scalarOption is an option that holds one value. Its path has "0" for a list index, and "k" for a map key.
type scalarOption struct {
	field     specs.Field
	path      string
	valueType reflect.Type
}

func listAllScalarOptions() []scalarOption {
	return listScalarOptions("", specs.Field{}, reflect.TypeFor[stacks.Config]())
}

func listScalarOptions(path string, field specs.Field, t reflect.Type) []scalarOption {
	switch {
	case field.Tag.Get("defaults") != "": // These are merged into the pools' options.
		return nil
	case field.Key == "extra":
		return []scalarOption{{field, path[1:] + extraFieldPaths[path[1:]], reflect.TypeFor[string]()}}
	case t == specs.ListInputType:
		return listScalarOptions(path, field, reflect.TypeFor[[]string]())
	case t == specs.MapInputType:
		return listScalarOptions(path, field, reflect.TypeFor[map[string]string]())
	case t.Kind() == reflect.Pointer:
		return listScalarOptions(path, field, t.Elem())
	case t.Kind() == reflect.Slice:
		return listScalarOptions(path+".0", field, t.Elem())
	case t.Kind() == reflect.Map && field.Key == "vmRanges":
		return listScalarOptions(path+".europe-west1", field, t.Elem())
	case t.Kind() == reflect.Map:
		return listScalarOptions(path+".k", field, t.Elem())
	case t.Kind() != reflect.Struct:
		return []scalarOption{{field, path[1:], t}}
	}
	var all []scalarOption
	for _, child := range specs.ListFields(t) {
		all = append(all, listScalarOptions(path+"."+child.Key, child, child.Type)...)
	}
	return all
}

func (o scalarOption) getConfigKey() string { return stacks.Namespace + strings.Split(o.path, ".")[0] }

// getSampleValue returns a valid value that is not the default.
func (o scalarOption) getSampleValue() any {
	_, high, isNumber := o.field.Range()
	switch value, ok := sampleValues[o.path]; {
	case ok:
		return value
	case o.valueType == specs.DurationType:
		return "47m"
	case o.valueType.Kind() == reflect.Bool:
		return o.field.Tag.Get("default") != "true"
	case isNumber:
		return high - 1
	case o.field.Enum() != nil:
		return o.field.Enum()[len(o.field.Enum())-1]
	}
	return marker
}

// getAlternateValue returns a valid value that differs from that of getSampleValue.
func (o scalarOption) getAlternateValue() any {
	low, _, isNumber := o.field.Range()
	switch sample := o.getSampleValue(); {
	case alternateValues[o.path] != nil:
		return alternateValues[o.path]
	case o.valueType.Kind() == reflect.Bool:
		return !sample.(bool)
	case isNumber:
		return max(low, 1)
	case o.field.Enum() != nil:
		return o.field.Enum()[len(o.field.Enum())-2]
	default:
		replacer := strings.NewReplacer(marker, "other", "97", "98", "96", "100", "7", "8", "113", "114", "-d", "-c")
		return replacer.Replace(sample.(string))
	}
}

// newConfig returns a stack's config with the option set to value. It uses a string, since Pulumi passes every secret
// as one.
func (o scalarOption) newConfig(t *testing.T, value any) map[string]string {
	t.Helper()
	parseYAML := func(text string) (parsed any) {
		require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &parsed))
		return parsed
	}
	tree := parseYAML(clusterBaseConfig)
	if strings.HasPrefix(o.path, "deployments") {
		tree = parseYAML(deploymentsBaseConfig)
	}
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(prerequisites))) {
		if strings.HasPrefix(o.path, path) {
			tree = mergeConfig(tree, parseYAML(prerequisites[path]))
			break
		}
	}
	var option any = fmt.Sprint(value)
	for _, segment := range slices.Backward(strings.Split(o.path, ".")) {
		if segment == "0" {
			option = []any{option}
		} else {
			option = map[string]any{segment: option}
		}
	}
	config := map[string]string{"gcp:project": mocks.GoogleProject}
	for key, value := range mergeConfig(tree, option).(map[string]any) {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		config[stacks.Namespace+key] = string(text)
	}
	return config
}

func mergeConfig(base, override any) any {
	switch base := base.(type) {
	case map[string]any:
		for key, value := range override.(map[string]any) {
			base[key] = mergeConfig(base[key], value)
		}
		return base
	case []any:
		return []any{mergeConfig(base[0], override.([]any)[0])}
	}
	return override
}
