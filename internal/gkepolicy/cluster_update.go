package gkepolicy

import (
	"cmp"
	"fmt"
	"strings"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/addons"
	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/validate"
)

const manualUpdateAdvice = "make the change with `gcloud container clusters update`, and run `pulumi refresh`"

// ClusterUpdate describes a change in place that the provider is about to make.
type ClusterUpdate struct {
	// Cluster is the cluster as GKE reports it now.
	Cluster *container.Cluster
	// CreateFailed is true if Pulumi's state records that the cluster's create failed.
	CreateFailed bool
	// Sent holds the settings that the provider may send; see SelectSentInputs. They are compared with Cluster, not
	// with the previous inputs, because they would also revert a change that was made outside Pulumi.
	Sent ClusterSettings
}

// DependentsFinder returns the names of the objects in the cluster that depend on an add-on.
type DependentsFinder func(addons.Addon) ([]string, error)

// CheckClusterUpdate rejects an update that would recreate every node or disable an add-on that is in use. It calls
// findDependents only for an add-on that the update disables.
func CheckClusterUpdate(update ClusterUpdate, findDependents DependentsFinder) error {
	cluster := update.Cluster
	if cluster.Status == "ERROR" && update.CreateFailed {
		return fmt.Errorf("cluster %s has status ERROR after a failed create (%s); delete it with `gcloud container "+
			"clusters delete`, then run `pulumi up --refresh`", cluster.Name, cluster.StatusMessage)
	}
	var problems validate.Problems
	checkNodeRecreation(&problems, cluster, update.Sent)
	checkDisabledAddons(&problems, cluster, update.Sent, findDependents)
	if err := problems.Err(); err != nil {
		return fmt.Errorf("the cluster has not been changed: %w", err)
	}
	return nil
}

// checkNodeRecreation rejects the changes for which GKE recreates every node with a surge upgrade. Google lists them
// under "Manage cluster lifecycle changes to minimize disruption". Network policies are omitted, because Dataplane V2
// has them built in.
func checkNodeRecreation(problems *validate.Problems, cluster *container.Cluster, sent ClusterSettings) {
	const defaultsOption = "extra.nodePoolDefaults.nodeConfigDefaults"
	defaults := getOrEmpty(getOrEmpty(cluster.NodePoolDefaults).NodeConfigDefaults)
	for _, setting := range []struct {
		option  string
		desired *bool
		current bool
	}{
		{"addons.dnsCache", sent.DNSCache, getOrEmpty(getOrEmpty(cluster.AddonsConfig).DnsCacheConfig).Enabled},
		{"enableShieldedNodes", sent.ShieldedNodes, getOrEmpty(cluster.ShieldedNodes).Enabled},
		{
			"extra.enableIntranodeVisibility", sent.IntranodeVisibility,
			getOrEmpty(cluster.NetworkConfig).EnableIntraNodeVisibility,
		},
		{defaultsOption + ".gcfsConfig", sent.ImageStreaming, getOrEmpty(defaults.GcfsConfig).Enabled},
		{
			defaultsOption + ".containerdConfig", sent.PrivateRegistryAccess,
			getOrEmpty(getOrEmpty(defaults.ContainerdConfig).PrivateRegistryAccessConfig).Enabled,
		},
	} {
		if setting.desired != nil && *setting.desired != setting.current {
			problems.Addf(setting.option, "it is %t on the cluster, and changing it makes GKE recreate every node "+
				"without a drain by Poolshift; if that is intended, %s", setting.current, manualUpdateAdvice)
		}
	}
}

// checkDisabledAddons rejects disabling an add-on on which running workloads depend.
func checkDisabledAddons(
	problems *validate.Problems, cluster *container.Cluster, sent ClusterSettings, findDependents DependentsFinder,
) {
	const loadBalancingOption = "addons.httpLoadBalancing"
	for _, setting := range []struct {
		option  string
		desired *bool
		addon   addons.Addon
	}{
		{"addons.persistentDiskCsi", sent.PersistentDiskCSI, addons.PersistentDisk},
		{"addons.filestoreCsi", sent.FilestoreCSI, addons.Filestore},
		{"addons.gcsFuseCsi", sent.GCSFuseCSI, addons.GCSFuse},
		{loadBalancingOption, sent.HTTPLoadBalancing, addons.LoadBalancing},
		{"gatewayApi", sent.GatewayAPI, addons.Gateway},
	} {
		if !isFalse(setting.desired) || !setting.addon.IsEnabled(cluster) {
			continue
		}
		if setting.option == loadBalancingOption && requiresLoadBalancingAddon(cluster) {
			problems.Addf(setting.option, "before GKE 1.36, subsetting for internal load balancers requires this "+
				"add-on, and subsetting cannot be disabled; keep the add-on enabled")
			continue
		}
		if dependents, err := findDependents(setting.addon); err != nil {
			problems.Addf(setting.option, "cannot check which objects still use it; to disable it anyway, %s: %v",
				manualUpdateAdvice, err)
		} else if len(dependents) > 0 {
			problems.Addf(setting.option, "cannot be disabled: it is still used by %s; delete those objects first, "+
				"or %s", formatTruncatedList(dependents), manualUpdateAdvice)
		}
	}
}

func requiresLoadBalancingAddon(cluster *container.Cluster) bool {
	return getOrEmpty(cluster.NetworkConfig).EnableL4ilbSubsetting &&
		capacity.ParseVersion(cluster.CurrentMasterVersion).Minor() < 36
}

func formatTruncatedList(names []string) string {
	const maxShown = 5
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}

// getOrEmpty returns block, or an empty block if it is nil. GKE's API omits a block that has only default values.
func getOrEmpty[T any](block *T) *T { return cmp.Or(block, new(T)) }
