package stacks

import (
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

func listConfigKeys() (keys []string) {
	for _, field := range listConfigFields() {
		keys = append(keys, Namespace+field.Key)
	}
	return keys
}

// checkUnknownKeys rejects an unknown key in Namespace, and a known key in the Pulumi project's namespace.
func checkUnknownKeys(ctx *pulumi.Context, problems *validate.Problems) {
	knownKeys := listConfigKeys()
	for _, key := range engine.ListConfigKeys(ctx) {
		namespace, name, _ := strings.Cut(key, ":")
		switch {
		case slices.Contains(knownKeys, key):
		case strings.EqualFold(namespace+":", Namespace):
			problems.AddUnknownKey(key, key, knownKeys, "docs/configuration.md lists the keys")
		case namespace == ctx.Project() && slices.Contains(knownKeys, Namespace+name):
			problems.Addf(key, "is not read; the key is %q, regardless of the project's name", Namespace+name)
		}
	}
}

// checkMistypedNamespaces rejects a key such as poolshfit:vms. It would be ignored, so its VMs would be deleted.
func checkMistypedNamespaces(ctx *pulumi.Context) error {
	var problems validate.Problems
	knownKeys := listConfigKeys()
	for _, key := range engine.ListConfigKeys(ctx) {
		namespace, name, _ := strings.Cut(key, ":")
		isMistyped := namespace+":" != Namespace && validate.IsSimilarName(namespace+":", Namespace)
		if isMistyped && slices.Contains(knownKeys, Namespace+name) {
			problems.Addf(key, "is not read, so the resources that it lists would be deleted; did you mean %q? To "+
				"delete them intentionally, remove the key", Namespace+name)
		}
	}
	return problems.Err()
}

// validateOptions validates each spec and the combination of specs. The paths of its problems omit Namespace.
func (c *stackConfig) validateOptions(ctx *pulumi.Context) (problems validate.Problems) {
	raw := c.raw
	hasClusterOrVMs := raw.Cluster != nil || len(raw.Pools)+len(raw.VMs) > 0
	requiresCluster := len(raw.Pools) > 0 || raw.Rancher != nil
	switch {
	case raw.Deployments != nil && hasClusterOrVMs:
		problems.Addf("deployments", "cannot be combined with cluster, pools or vms; use a separate stack, so that "+
			"the deployment runner cannot change its own permissions")
	case raw.Cluster == nil && requiresCluster:
		problems.Addf("cluster", "required if pools or rancher is set")
	case raw.Cluster != nil && !raw.Cluster.Existing && len(raw.Pools) == 0:
		problems.Addf("pools", "required: a cluster needs at least one pool")
	}
	if raw.Cluster != nil {
		problems.AddNested("", raw.Cluster.Validate(raw.Pools))
		if raw.Rancher != nil {
			problems.AddNested("rancher", raw.Rancher.Validate(*raw.Cluster))
		}
	}
	if defaults := raw.PoolDefaults; defaults != nil {
		if len(defaults.After) > 0 || defaults.Replaces != nil {
			problems.Addf("poolDefaults", "after and replaces are not allowed in poolDefaults; set them on a pool")
		}
	}
	if len(raw.Network.WebhookPorts) > 0 && c.getControlPlaneRange() == nil {
		problems.Addf("network.webhookPorts", "applies only to a cluster with private nodes that this stack creates; "+
			"remove it")
	}
	if raw.Deployments != nil {
		problems.AddNested("deployments", raw.Deployments.Validate(ctx))
	}
	if limit := specs.GetLimit[Config]("VMs"); len(raw.VMs) > limit {
		problems.Addf("vms", "%d VMs; the limit is %d", validate.MarkPublic(len(raw.VMs)), validate.MarkPublic(limit))
		return problems
	}
	for _, key := range slices.Sorted(maps.Keys(raw.VMs)) {
		problems.AddNested(validate.JoinPath("vms", key), rotationstate.ValidateKey(key, validate.MaxInstanceNameLength))
		problems.AddNested(validate.JoinPath("vms", key), raw.VMs[key].Validate())
	}
	problems.AddNested("network", raw.Network.Validate(c.getClusterRegion(), c.listVMRegions()))
	return problems
}
