package gkepolicy

import (
	"maps"
	"reflect"
	"slices"
)

// ClusterSettings are the settings of a cluster whose change in place can affect its workloads. A pointer is nil if
// the setting has no input, in which case the provider does not change it.
type ClusterSettings struct {
	// GKE recreates every node when one of these changes.
	DNSCache, ShieldedNodes, IntranodeVisibility, ImageStreaming, PrivateRegistryAccess *bool
	// Workloads can depend on these add-ons.
	PersistentDiskCSI, FilestoreCSI, GCSFuseCSI, HTTPLoadBalancing, GatewayAPI *bool
	// Disabling one of these add-ons only causes a warning.
	HorizontalPodAutoscaling, VerticalPodAutoscaling, Backup, ConfigConnector *bool

	PrivateEndpoint, BinaryAuthorization bool
	AuthorizedNetworks                   []string
	// SecretsKMSKey points to an empty string if encryption is disabled.
	SecretsKMSKey     *string
	RBACSecurityGroup *string
	MinVersion        string
	// DNSConfig is only compared for equality.
	DNSConfig any
}

// SelectSentInputs returns the entries of inputs that the provider may send to GKE: each top-level block, such as
// addonsConfig, that differs from oldInputs because of an edit, or from oldOutputs because a refresh found drift.
func SelectSentInputs(oldInputs, oldOutputs, inputs map[string]any) map[string]any {
	sent := maps.Clone(inputs)
	maps.DeleteFunc(sent, func(key string, block any) bool {
		return reflect.DeepEqual(oldInputs[key], block) && matchesInput(oldOutputs[key], block)
	})
	return sent
}

// matchesInput reports whether output has every value that input sets. The provider adds other fields to outputs.
func matchesInput(output, input any) bool {
	inputFields, isBlock := input.(map[string]any)
	if !isBlock {
		return reflect.DeepEqual(output, input)
	}
	outputFields, _ := output.(map[string]any)
	for key, field := range inputFields {
		// The provider's Check adds __defaults, the list of the fields that it has defaulted.
		if key != "__defaults" && !matchesInput(outputFields[key], field) {
			return false
		}
	}
	return true
}

// ListUpdateWarnings describes the side effects of changing a cluster's settings from previous to desired.
func ListUpdateWarnings(previous, desired ClusterSettings) []string {
	removesNetwork := slices.ContainsFunc(previous.AuthorizedNetworks, func(network string) bool {
		return !slices.Contains(desired.AuthorizedNetworks, network)
	})
	var warnings []string
	for _, change := range []struct {
		applies bool
		warning string
	}{
		{
			removesNetwork,
			"authorizedNetworks: clients in the removed ranges lose access to the control plane's IP endpoint; if " +
				"the DNS endpoint is disabled, pools cannot be rotated from those ranges",
		},
		{
			desired.PrivateEndpoint && !previous.PrivateEndpoint,
			"privateEndpoint: clients outside the VPC lose access to the control plane's IP endpoint",
		},
		{
			isReplaced(previous.SecretsKMSKey, desired.SecretsKMSKey) && *previous.SecretsKMSKey != "",
			"secretsKmsKey: GKE rewrites every Secret; keep the old key enabled until the update has finished, or " +
				"the Secrets are lost",
		},
		{
			desired.BinaryAuthorization && !previous.BinaryAuthorization,
			"binaryAuthorization: a pod whose image the Binary Authorization policy does not admit keeps running, " +
				"but cannot be recreated",
		},
		{
			desired.MinVersion != "" && desired.MinVersion != previous.MinVersion,
			"version: an older control plane is upgraded immediately, which cannot be undone; a zonal control " +
				"plane is unavailable during the upgrade",
		},
		{
			isReplaced(previous.RBACSecurityGroup, desired.RBACSecurityGroup),
			"rbacSecurityGroup: role bindings stop working for groups that are members of only the old security group",
		},
		{
			isChangedToFalse(previous.HorizontalPodAutoscaling, desired.HorizontalPodAutoscaling),
			"addons.horizontalPodAutoscaling: HorizontalPodAutoscalers stop scaling their workloads",
		},
		{
			isChangedToFalse(previous.VerticalPodAutoscaling, desired.VerticalPodAutoscaling),
			"addons.verticalPodAutoscaling: new pods get the resource requests in their templates, not those that " +
				"VerticalPodAutoscalers recommend",
		},
		{isChangedToFalse(previous.Backup, desired.Backup), "addons.backup: backups and restores stop"},
		{
			isChangedToFalse(previous.ConfigConnector, desired.ConfigConnector),
			"addons.configConnector: the cloud resources that it manages are no longer reconciled",
		},
		{
			!reflect.DeepEqual(previous.DNSConfig, desired.DNSConfig),
			"cloudDns: nodes keep their DNS provider until they are replaced, so rotate every pool next",
		},
	} {
		if change.applies {
			warnings = append(warnings, change.warning)
		}
	}
	return warnings
}

// isFalse reports whether setting is set, and false.
func isFalse(setting *bool) bool { return setting != nil && !*setting }

func isChangedToFalse(previous, desired *bool) bool { return isFalse(desired) && !isFalse(previous) }

// isReplaced reports whether previous and desired are both set, to different values.
func isReplaced(previous, desired *string) bool {
	return previous != nil && desired != nil && *previous != *desired
}
