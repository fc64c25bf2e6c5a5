package stacks

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/deployments"
	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/rancher"
	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// Namespace is the prefix of each config key. It does not depend on the Pulumi project's name.
const Namespace = "poolshift:"

// Config is a stack's config. Each field is one key in Namespace.
type Config struct {
	// The GKE cluster.
	Cluster *gke.ClusterSpec `json:"cluster"`
	// The cluster's node pools, by key. A key has at most 25 characters, and is the prefix of the pool's names.
	Pools map[string]gke.PoolSpec `json:"pools" limit:"200"`
	// Default options for every pool. A pool's own options override them: maps are merged by key, and other values are
	// replaced. An option that a pool sets to an empty value is unset for that pool.
	PoolDefaults *gke.PoolSpec `json:"poolDefaults" defaults:"pools"`
	// VMs, by key. A key has at most 49 characters, and is the prefix of the VM's names.
	VMs map[string]vm.Spec `json:"vms" limit:"500"`
	// The network of the cluster and the VMs.
	Network network.Spec `json:"network"`
	// Registers the cluster in Rancher.
	Rancher *rancher.Spec `json:"rancher"`
	// Gives Pulumi Deployments access for another stack. A stack with this key cannot have a cluster or VMs.
	Deployments *deployments.Spec `json:"deployments"`
}

// stackConfig is the result of loadConfig.
type stackConfig struct {
	// project is the ID of the Google Cloud project.
	project string
	// raw holds the options as the user set them, with poolDefaults merged into the pools. Components are given these:
	// they normalize their own args, and must be able to distinguish an unset option from its default.
	raw Config
	// normalized is raw with defaults applied, strings trimmed and enums in canonical form. The stack reads option
	// values only from here. Its pulumi.StringInput options are constants, even if their config key holds a secret.
	normalized Config
}

// loadConfig decodes, normalizes and validates the stack's config. Its error lists every problem.
func loadConfig(ctx *pulumi.Context) (*stackConfig, error) {
	var problems validate.Problems
	raw, defaults := decodeConfig(ctx, &problems)
	checkUnknownKeys(ctx, &problems)
	normalized, _ := specs.Normalize(raw) // The specs' Validate methods report the same problems.
	c := &stackConfig{project: getProject(ctx), raw: raw, normalized: normalized}

	if c.project == "" {
		problems.Addf("gcp:project", "required: run `pulumi config set gcp:project <id>`")
	}
	problems.CheckProject("gcp:project", c.project)
	if _, err := rotationstate.GetCurrentTime(ctx); err != nil {
		problems.AddNested("environment", err)
	}
	for _, problem := range c.validateOptions(ctx) {
		problem.Path = Namespace + problem.Path
		problems.Add(problem)
	}
	problems = defaults.attributeProblems(problems)
	for _, field := range listConfigFields() {
		if isSecretKey(ctx, field.Key) {
			problems.Redact(Namespace + field.Key)
		}
	}
	return c, problems.Err()
}

func listConfigFields() []specs.Field { return specs.ListFields(reflect.TypeFor[Config]()) }

func decodeConfig(ctx *pulumi.Context, problems *validate.Problems) (config Config, defaults poolDefaults) {
	for _, field := range listConfigFields() {
		key := Namespace + field.Key
		text, isSet := ctx.GetConfig(key)
		if !isSet {
			continue
		}
		// A key with no value, such as `poolshift:rancher:`, enables the component with its defaults.
		if text = strings.TrimSpace(text); text == "" || text == "null" {
			text = "{}"
		}
		if key == poolsKey {
			defaultsText, _ := ctx.GetConfig(poolDefaultsKey)
			text = defaults.mergeIntoPools(defaultsText, text)
		}
		target := reflect.ValueOf(&config).Elem().FieldByIndex(field.Index)
		problems.AddNested(key, specs.Decode(text, target.Addr().Interface()))
	}
	return config, defaults
}

// getProject reads the project from the same sources as the provider, in the same order.
func getProject(ctx *pulumi.Context) string {
	project, _ := ctx.GetConfig("gcp:project")
	return cmp.Or(project, os.Getenv("GOOGLE_PROJECT"), os.Getenv("GOOGLE_CLOUD_PROJECT"),
		os.Getenv("GCLOUD_PROJECT"), os.Getenv("CLOUDSDK_CORE_PROJECT"))
}

// getLocationRegion returns the region of location, which is a constant zone or region.
func getLocationRegion(location pulumi.StringInput) string {
	return validate.GetRegion(specs.ConstantString(location))
}

// getClusterRegion returns the region in which the cluster needs a subnet, or "" if the stack creates no cluster.
func (c *stackConfig) getClusterRegion() string {
	cluster := c.normalized.Cluster
	if cluster == nil || cluster.Existing {
		return ""
	}
	return getLocationRegion(cluster.Location)
}

// getControlPlaneRange returns nil unless the stack creates a cluster with private nodes.
func (c *stackConfig) getControlPlaneRange() pulumi.StringInput {
	if c.getClusterRegion() == "" || !*c.normalized.Cluster.PrivateNodes {
		return nil
	}
	return c.normalized.Cluster.ControlPlaneRangeInput
}

// listVMRegions returns the sorted regions of the VMs that set no subnetwork, and so need one from the stack.
func (c *stackConfig) listVMRegions() []string {
	var regions []string
	for _, spec := range c.normalized.VMs {
		if spec.Subnetwork == nil {
			regions = append(regions, getLocationRegion(spec.Zone))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(regions)))
}
