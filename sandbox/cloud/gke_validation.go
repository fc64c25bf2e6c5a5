package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	container "google.golang.org/api/container/v1"
)

// This file implements GKE's validation of the settings for which Poolshift has options. The rules are from the GKE API
// reference and guides.

func validateCluster(cluster *container.Cluster) error {
	return cmp.Or(
		validateLoadBalancingAddon(cluster),
		validateMonitoring(cluster.MonitoringConfig),
		validateMaintenanceExclusions(cluster.MaintenancePolicy),
	)
}

func validateLoadBalancingAddon(cluster *container.Cluster) error {
	addon := cmp.Or(cluster.AddonsConfig, &container.AddonsConfig{}).HttpLoadBalancing
	if addon == nil || !addon.Disabled {
		return nil
	}
	if cluster.NetworkConfig.EnableL4ilbSubsetting && cluster.CurrentMasterVersion < "1.36" {
		return newBadRequestError("L4 ILB subsetting requires the HttpLoadBalancing add-on")
	}
	if gateway := cluster.NetworkConfig.GatewayApiConfig; gateway != nil && gateway.Channel == "CHANNEL_STANDARD" {
		return newBadRequestError("the Gateway API requires the HttpLoadBalancing add-on")
	}
	return nil
}

// componentsWithoutPrometheus are the monitoring components that do not require Managed Service for Prometheus.
var componentsWithoutPrometheus = []string{"SYSTEM_COMPONENTS", "APISERVER", "SCHEDULER", "CONTROLLER_MANAGER"}

func validateMonitoring(config *container.MonitoringConfig) error {
	if config == nil || config.ComponentConfig == nil {
		return nil
	}
	if prometheus := config.ManagedPrometheusConfig; prometheus != nil && prometheus.Enabled {
		return nil
	}
	for _, component := range config.ComponentConfig.EnableComponents {
		if !slices.Contains(componentsWithoutPrometheus, component) {
			return newBadRequestError("the monitoring component %s requires Managed Service for Prometheus", component)
		}
	}
	return nil
}

// validateMaintenanceExclusions allows at most 3 exclusions with scope NO_UPGRADES, of at most 90 days each.
func validateMaintenanceExclusions(policy *container.MaintenancePolicy) error {
	if policy == nil || policy.Window == nil {
		return nil
	}
	noUpgradesCount := 0
	for name, exclusion := range policy.Window.MaintenanceExclusions {
		options := exclusion.MaintenanceExclusionOptions
		if options != nil && cmp.Or(options.Scope, "NO_UPGRADES") != "NO_UPGRADES" {
			continue
		}
		start, _ := time.Parse(time.RFC3339, exclusion.StartTime) // The provider has validated both times.
		end, _ := time.Parse(time.RFC3339, exclusion.EndTime)
		noUpgradesCount++
		if noUpgradesCount > 3 || end.Sub(start) > 90*24*time.Hour {
			return newBadRequestError(
				"the maintenance exclusion %s is one too many, or leaves less than 48 hours in 92 days", name)
		}
	}
	return nil
}

// checkControlPlaneRange returns an error if the control plane range of candidate overlaps that of an existing cluster
// in the same network.
func checkControlPlaneRange(candidate *container.Cluster, existing []*cluster) error {
	candidateRange := parseControlPlaneRange(candidate)
	for _, other := range existing {
		sameNetwork := other.api.NetworkConfig.Network == candidate.NetworkConfig.Network
		if sameNetwork && parseControlPlaneRange(&other.api).Overlaps(candidateRange) {
			return fmt.Errorf("the given master_ipv4_cidr %s overlaps with an existing network", candidateRange)
		}
	}
	return nil
}

// parseControlPlaneRange returns the zero Prefix, which overlaps no range, if cluster has no control plane range.
func parseControlPlaneRange(cluster *container.Cluster) netip.Prefix {
	private := cmp.Or(cluster.PrivateClusterConfig, &container.PrivateClusterConfig{})
	prefix, _ := netip.ParsePrefix(private.MasterIpv4CidrBlock)
	return prefix
}

func validatePool(p *pool) error {
	config, labelLength := p.api.Config, 0
	for key, value := range config.Labels {
		labelLength += len(key) + len(value)
	}
	channel := cmp.Or(p.cluster.api.ReleaseChannel, &container.ReleaseChannel{}).Channel
	isOversized := func(value string) bool { return len(value) > 32<<10 }
	matchesPoolVersion := func(version string) bool { return strings.HasPrefix(version, p.api.Version) }
	switch {
	case config.DiskSizeGb < 12:
		return newBadRequestError("the smallest allowed disk size is 12 GB")
	case labelLength > 1024:
		return newBadRequestError("node labels may have 1,024 characters in all")
	case slices.ContainsFunc(slices.Collect(maps.Values(config.Metadata)), isOversized):
		return newBadRequestError("a metadata value may have 32 KB")
	case !p.api.Management.AutoUpgrade && channel != "" && channel != "UNSPECIFIED":
		return newBadRequestError("Auto_upgrade cannot be false when release_channel %s is set", channel)
	case !slices.ContainsFunc(listValidNodeVersions(p.cluster.backend), matchesPoolVersion):
		return newBadRequestError("Node version %q is unsupported", p.api.Version)
	}
	return nil
}

// listValidNodeVersions returns the newest patch of each minor version and, unless the RetiredPatches fault is
// enabled, the older patches.
func listValidNodeVersions(b *backend) []string {
	includeOldPatches := !b.faults.isEnabled(RetiredPatches)
	versions := []string{"1.32.9-gke.100", "1.33.5-gke.100", "1.35.1-gke.100"}
	for _, cl := range b.store.clusters {
		versions = append(versions, cl.api.CurrentMasterVersion)
		if includeOldPatches {
			for _, p := range cl.pools {
				versions = append(versions, p.api.Version)
			}
		}
	}
	if includeOldPatches {
		versions = append(versions, "1.33.1-gke.100", initialVersion)
	}
	return versions
}
