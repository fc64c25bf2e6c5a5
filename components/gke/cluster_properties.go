package gke

import "github.com/poolshift/poolshift/internal/gkepolicy"

// clusterInputs are the inputs of the provider's cluster resource that Poolshift reads, from state or in a hook. In a
// preview, a string field holds a placeholder if its value is unknown.
type clusterInputs struct {
	Project          string `json:"project"`
	Location         string `json:"location"`
	Name             string `json:"name"`
	Description      string `json:"description"`
	Network          string `json:"network"`
	MinMasterVersion string `json:"minMasterVersion"`

	EnableShieldedNodes       property[*bool] `json:"enableShieldedNodes"`
	EnableIntranodeVisibility property[*bool] `json:"enableIntranodeVisibility"`

	AddonsConfig           property[addonsConfig] `json:"addonsConfig"`
	VerticalPodAutoscaling property[enabledBlock] `json:"verticalPodAutoscaling"`
	NodePoolDefaults       property[struct {
		NodeConfigDefaults property[nodeConfigDefaults] `json:"nodeConfigDefaults"`
	}] `json:"nodePoolDefaults"`
	GatewayAPIConfig property[struct {
		Channel string `json:"channel"`
	}] `json:"gatewayApiConfig"`
	PrivateClusterConfig property[struct {
		EnablePrivateEndpoint property[bool] `json:"enablePrivateEndpoint"`
		MasterIPv4CIDRBlock   string         `json:"masterIpv4CidrBlock"`
	}] `json:"privateClusterConfig"`
	MasterAuthorizedNetworksConfig property[struct {
		CIDRBlocks property[[]property[authorizedNetwork]] `json:"cidrBlocks"`
	}] `json:"masterAuthorizedNetworksConfig"`
	DatabaseEncryption  property[databaseEncryption] `json:"databaseEncryption"`
	BinaryAuthorization property[struct {
		EvaluationMode string `json:"evaluationMode"`
	}] `json:"binaryAuthorization"`
	AuthenticatorGroupsConfig property[struct {
		SecurityGroup string `json:"securityGroup"`
	}] `json:"authenticatorGroupsConfig"`

	// These blocks are only compared or tested for nil.
	ClusterAutoscaling any `json:"clusterAutoscaling"`
	NotificationConfig any `json:"notificationConfig"`
	DNSConfig          any `json:"dnsConfig"`
}

// clusterOutputs are the stored outputs of the provider's cluster resource that Poolshift reads.
type clusterOutputs struct {
	Name               string             `json:"name"`
	DatabaseEncryption databaseEncryption `json:"databaseEncryption"`
	LoggingConfig      componentsBlock    `json:"loggingConfig"`
	MonitoringConfig   componentsBlock    `json:"monitoringConfig"`
}

type addonsConfig struct {
	DNSCache                 property[enabledBlock]  `json:"dnsCacheConfig"`
	PersistentDiskCSI        property[enabledBlock]  `json:"gcePersistentDiskCsiDriverConfig"`
	FilestoreCSI             property[enabledBlock]  `json:"gcpFilestoreCsiDriverConfig"`
	GCSFuseCSI               property[enabledBlock]  `json:"gcsFuseCsiDriverConfig"`
	Backup                   property[enabledBlock]  `json:"gkeBackupAgentConfig"`
	ConfigConnector          property[enabledBlock]  `json:"configConnectorConfig"`
	HTTPLoadBalancing        property[disabledBlock] `json:"httpLoadBalancing"`
	HorizontalPodAutoscaling property[disabledBlock] `json:"horizontalPodAutoscaling"`
}

type nodeConfigDefaults struct {
	GCFSConfig       property[enabledBlock] `json:"gcfsConfig"`
	ContainerdConfig property[struct {
		PrivateRegistryAccessConfig property[enabledBlock] `json:"privateRegistryAccessConfig"`
	}] `json:"containerdConfig"`
}

type authorizedNetwork struct {
	CIDRBlock string `json:"cidrBlock"`
}

type databaseEncryption struct {
	State   string `json:"state"`
	KeyName string `json:"keyName"`
}

type componentsBlock struct {
	EnableComponents []string `json:"enableComponents"`
}

type enabledBlock struct {
	Enabled property[*bool] `json:"enabled"`
}

// getEnabled returns nil if the setting is unset or unknown.
func (b enabledBlock) getEnabled() *bool { return b.Enabled.value }

type disabledBlock struct {
	Disabled property[*bool] `json:"disabled"`
}

// getEnabled returns nil if the setting is unset or unknown.
func (b disabledBlock) getEnabled() *bool {
	if b.Disabled.value == nil {
		return nil
	}
	return new(!*b.Disabled.value)
}

// toSettings translates the inputs for package gkepolicy.
func (in clusterInputs) toSettings() gkepolicy.ClusterSettings {
	addons, defaults := in.AddonsConfig.value, in.NodePoolDefaults.value.NodeConfigDefaults.value
	settings := gkepolicy.ClusterSettings{
		DNSCache:                 addons.DNSCache.value.getEnabled(),
		ShieldedNodes:            in.EnableShieldedNodes.value,
		IntranodeVisibility:      in.EnableIntranodeVisibility.value,
		ImageStreaming:           defaults.GCFSConfig.value.getEnabled(),
		PrivateRegistryAccess:    defaults.ContainerdConfig.value.PrivateRegistryAccessConfig.value.getEnabled(),
		PersistentDiskCSI:        addons.PersistentDiskCSI.value.getEnabled(),
		FilestoreCSI:             addons.FilestoreCSI.value.getEnabled(),
		GCSFuseCSI:               addons.GCSFuseCSI.value.getEnabled(),
		HTTPLoadBalancing:        addons.HTTPLoadBalancing.value.getEnabled(),
		HorizontalPodAutoscaling: addons.HorizontalPodAutoscaling.value.getEnabled(),
		VerticalPodAutoscaling:   in.VerticalPodAutoscaling.value.getEnabled(),
		Backup:                   addons.Backup.value.getEnabled(),
		ConfigConnector:          addons.ConfigConnector.value.getEnabled(),
		PrivateEndpoint:          in.PrivateClusterConfig.value.EnablePrivateEndpoint.value,
		BinaryAuthorization:      in.BinaryAuthorization.value.EvaluationMode == binaryAuthorizationEnforced,
		MinVersion:               in.MinMasterVersion,
		DNSConfig:                in.DNSConfig,
	}
	if channel := in.GatewayAPIConfig.value.Channel; channel != "" {
		settings.GatewayAPI = new(channel != gatewayChannelDisabled)
	}
	for _, network := range in.MasterAuthorizedNetworksConfig.value.CIDRBlocks.value {
		settings.AuthorizedNetworks = append(settings.AuthorizedNetworks, network.value.CIDRBlock)
	}
	// An unknown block yields an empty string, which differs from any previous key or group.
	if in.DatabaseEncryption.isSet {
		settings.SecretsKMSKey = &in.DatabaseEncryption.value.KeyName
	}
	if in.AuthenticatorGroupsConfig.isSet {
		settings.RBACSecurityGroup = &in.AuthenticatorGroupsConfig.value.SecurityGroup
	}
	return settings
}
