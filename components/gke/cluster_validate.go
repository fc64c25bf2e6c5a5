package gke

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

var (
	securityGroupPattern = regexp.MustCompile(`^gke-security-groups@\S+$`)
	topicPattern         = regexp.MustCompile(`^projects/[^/\s]+/topics/[^/\s]+$`)
)

// Validate reports every problem of the spec and its pools, under the paths "cluster" and "pools".
func (s ClusterSpec) Validate(pools map[string]PoolSpec) error {
	_, err := s.normalize(pools)
	return err
}

// validateOutputs validates the outputs among the options of the cluster and its pools once they have resolved.
func (a *ClusterArgs) validateOutputs(ctx *pulumi.Context, name string) gate.Gate {
	return specs.ValidateOutputs(ctx, fmt.Sprintf("cluster %q", name), a, func(resolved *ClusterArgs) error {
		return resolved.Validate(resolved.Pools)
	})
}

func (a *ClusterArgs) normalize() (ClusterSpec, error) {
	var problems validate.Problems
	spec, err := a.ClusterSpec.normalize(a.Pools)
	problems.AddNested("", err)
	hasNetwork := a.Network.Network != nil && a.Network.Subnetwork != nil
	if !spec.Existing && !hasNetwork {
		problems.Addf("network", "needs a network and a subnetwork")
	}
	for _, key := range slices.Sorted(maps.Keys(a.PoolExtras)) {
		if _, ok := a.Pools[key]; !ok {
			problems.Addf(validate.JoinPath("poolExtras", key), "there is no pool with this key")
		}
	}
	return spec, problems.Err()
}

// normalize returns the spec with its depoolProblems set, and validates it together with pools.
func (s ClusterSpec) normalize(pools map[string]PoolSpec) (ClusterSpec, error) {
	explicitSettings := specs.ListSetKeys(s.Settings)
	s, clusterProblems := specs.Normalize(s)
	clusterProblems.CheckName("name", specs.ConstantString(s.Name), maxClusterNameLength)
	clusterProblems.CheckLocation("location", specs.ConstantString(s.Location))
	clusterProblems.CheckEmail("nodeServiceAccount", specs.ConstantString(s.NodeServiceAccount))
	for i, project := range s.RegistryProjects {
		clusterProblems.CheckProject(validate.JoinIndex("registryProjects", i), project)
		if s.NodeServiceAccount != nil {
			clusterProblems.Addf("registryProjects", "applies only to the node account that Poolshift "+
				"creates; grant "+registryReaderRole+" to nodeServiceAccount yourself")
		}
	}
	for _, key := range explicitSettings {
		if s.Existing {
			clusterProblems.Addf(key, "cannot be set on an existing cluster, which its owner configures")
		}
	}
	s.validateSettings(&clusterProblems)
	if s.DNSEndpoint == nil {
		s.DNSEndpoint = new(!s.PrivateEndpoint)
	}

	var problems validate.Problems
	problems.AddNested("cluster", clusterProblems.Err())
	s.validatePools(&problems, pools)
	return s, problems.Err()
}

func (s ClusterSpec) validatePools(problems *validate.Problems, pools map[string]PoolSpec) {
	if len(pools) > maxPools {
		problems.Addf("pools", "%d pools; the limit is %d", validate.MarkPublic(len(pools)), validate.MarkPublic(maxPools))
		return
	}
	sortPoolKeys(problems, pools)
	replaced := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(pools)) {
		path := validate.JoinPath("pools", key)
		pool, poolProblems := pools[key].normalize()
		validateZones(&poolProblems, pool.Zones, s.Location)
		if !s.Existing && s.ReleaseChannel != ChannelNone && !*pool.AutoUpgrade {
			poolProblems.Addf("autoUpgrade", "GKE requires it on a release channel; to postpone upgrades, add a "+
				"maintenance exclusion to the cluster")
		}
		if name := specs.ConstantString(pool.Replaces); name != "" && replaced[name] {
			poolProblems.Addf("replaces", "another pool replaces %s", name)
		} else {
			replaced[name] = true
		}
		problems.AddNested(path, validatePoolKey(key))
		problems.AddNested(path, poolProblems.Err())
	}
}

func (s *ClusterSpec) validateSettings(problems *validate.Problems) {
	validateZones(problems, s.Zones, s.Location)
	problems.CheckPattern("version", specs.ConstantString(s.Version), versionPattern, versionFormat)
	for i, network := range specs.ConstantStringList(s.AuthorizedNetworks) {
		problems.CheckCIDR(validate.JoinIndex("authorizedNetworks", i), network)
	}
	problems.CheckCloudLabels("labels", specs.ConstantStringMap(s.Labels))
	problems.CheckKMSKey("secretsKmsKey", specs.ConstantString(s.SecretsKMSKey))
	problems.CheckPattern("rbacSecurityGroup", specs.ConstantString(s.RBACSecurityGroup), securityGroupPattern,
		"of the form gke-security-groups@<domain>")
	if prefix, ok := problems.CheckCIDR("controlPlaneRange", s.ControlPlaneRange); ok && prefix.Bits() != 28 {
		problems.Addf("controlPlaneRange", "must be a /28")
	}
	if s.PrivateEndpoint && !*s.PrivateNodes {
		problems.Addf("privateEndpoint", "needs privateNodes")
	}
	validateComponents(problems, "logging", s.Logging)
	validateComponents(problems, "monitoring", s.Monitoring)
	withoutPrometheus := []string{
		CollectNone, CollectSystemComponents, CollectAPIServer, CollectControllerManager, CollectScheduler,
	}
	for i, name := range s.Monitoring {
		if !*s.ManagedPrometheus && !slices.Contains(withoutPrometheus, name) {
			problems.Addf(validate.JoinIndex("monitoring", i), "%s needs managedPrometheus", name)
		}
	}
	if s.GatewayAPI && !*s.Addons.HTTPLoadBalancing {
		problems.Addf("gatewayApi", "needs addons.httpLoadBalancing")
	}
	problems.CheckPattern("notificationTopic", specs.ConstantString(s.NotificationTopic), topicPattern,
		"of the form projects/P/topics/T")
	if s.Maintenance != nil {
		problems.AddNested("maintenance", s.Maintenance.validateOptions(s.ReleaseChannel != ChannelNone))
	}
	if len(s.ExtraFields) > 0 && s.Location != nil {
		// Overlay only needs to know which inputs are set.
		const placeholder = pulumi.String("")
		network := ClusterNetwork{placeholder, placeholder, placeholder, placeholder}
		inputs := s.toProviderInputs(placeholder, network, placeholder, clusterOutputs{})
		_, err := specs.MergeExtraFields(inputs, s.ExtraFields, nil, reservedClusterInputs...)
		problems.AddNested("", err)
	}
}

// validateComponents validates the logging or monitoring option. names is empty if the option is an output.
func validateComponents(problems *validate.Problems, path string, names []string) {
	isValid := slices.Contains(names, CollectSystemComponents)
	if slices.Contains(names, CollectNone) {
		isValid = len(names) == 1
	}
	if len(names) > 0 && !isValid {
		problems.Addf(path, "must include SYSTEM_COMPONENTS, or be NONE alone")
	}
}
