package gke

import (
	"slices"
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/specs"
)

// Values of the provider's enums that are both written to inputs and read from them.
const (
	binaryAuthorizationEnforced = "PROJECT_SINGLETON_POLICY_ENFORCE"
	gatewayChannelDisabled      = "CHANNEL_DISABLED"
)

// createOnlyInputs are the provider's fields that are sent when the cluster is created and ignored afterwards. GKE
// reports the first pool's settings as the cluster's nodeConfig, so a rotation would plan a cluster replacement; and
// a change of nodeLocations would make GKE move every pool's nodes without a drain by Poolshift.
var createOnlyInputs = []string{"nodeConfig", "nodePools", "initialNodeCount", "nodeLocations"}

// reservedClusterInputs are the provider's fields that ClusterArgs.Extra must not set, even if no option sets them.
var reservedClusterInputs = []string{"nodePools", "nodeLocations", "enableAutopilot"}

// toProviderInputs maps a normalized spec to the provider's inputs. stored is the zero value for a new cluster.
func (s ClusterSpec) toProviderInputs(
	project pulumi.StringInput, network ClusterNetwork, account pulumi.StringInput, stored clusterOutputs,
) *container.ClusterArgs {
	args := &container.ClusterArgs{
		Project: specs.ToOptionalInput(project), Name: specs.ToOptionalInput(s.Name),
		Location:           specs.ToOptionalInput(s.Location),
		NodeLocations:      s.buildNodeLocations(),
		DeletionProtection: pulumi.Bool(*s.DeletionProtection),
		ResourceLabels:     s.Labels,
		MinMasterVersion:   specs.ToOptionalInput(s.Version),
		ReleaseChannel: &container.ClusterReleaseChannelArgs{
			Channel: pulumi.String(strings.Replace(s.ReleaseChannel, ChannelNone, "UNSPECIFIED", 1)),
		},

		// GKE cannot create a cluster without a pool. The provider deletes this default pool immediately.
		RemoveDefaultNodePool: pulumi.Bool(true),
		InitialNodeCount:      pulumi.Int(1),
		NodeConfig: &container.ClusterNodeConfigArgs{
			ServiceAccount: specs.ToOptionalInput(account),
			OauthScopes:    pulumi.ToStringArray([]string{"https://www.googleapis.com/auth/cloud-platform"}),
			ShieldedInstanceConfig: &container.ClusterNodeConfigShieldedInstanceConfigArgs{
				EnableSecureBoot: pulumi.Bool(true), EnableIntegrityMonitoring: pulumi.Bool(true),
			},
		},

		Network: specs.ToOptionalInput(network.Network), Subnetwork: specs.ToOptionalInput(network.Subnetwork),
		NetworkingMode: pulumi.String("VPC_NATIVE"), DatapathProvider: pulumi.String("ADVANCED_DATAPATH"),
		IpAllocationPolicy: &container.ClusterIpAllocationPolicyArgs{
			ClusterSecondaryRangeName:  specs.ToOptionalInput(network.PodRange),
			ServicesSecondaryRangeName: specs.ToOptionalInput(network.ServiceRange),
		},
		MasterAuthorizedNetworksConfig: s.buildAuthorizedNetworksInputs(),

		EnableShieldedNodes: pulumi.Bool(true),
		WorkloadIdentityConfig: &container.ClusterWorkloadIdentityConfigArgs{
			WorkloadPool: pulumi.Sprintf("%s.svc.id.goog", project),
		},
		DatabaseEncryption: s.buildEncryptionInputs(stored.DatabaseEncryption),
		BinaryAuthorization: &container.ClusterBinaryAuthorizationArgs{
			EvaluationMode: selectString(s.BinaryAuthorization, binaryAuthorizationEnforced, "DISABLED"),
		},

		AddonsConfig: s.Addons.toProviderInputs(),
		VerticalPodAutoscaling: &container.ClusterVerticalPodAutoscalingArgs{
			Enabled: pulumi.Bool(s.Addons.VerticalPodAutoscaling),
		},
		GatewayApiConfig: &container.ClusterGatewayApiConfigArgs{
			Channel: selectString(s.GatewayAPI, "CHANNEL_STANDARD", gatewayChannelDisabled),
		},
		CostManagementConfig: &container.ClusterCostManagementConfigArgs{Enabled: pulumi.Bool(s.CostAllocation)},
		LoggingConfig: &container.ClusterLoggingConfigArgs{
			EnableComponents: buildComponentsInput(s.LoggingInput, stored.LoggingConfig.EnableComponents),
		},
		MonitoringConfig: &container.ClusterMonitoringConfigArgs{
			EnableComponents: buildComponentsInput(s.MonitoringInput, stored.MonitoringConfig.EnableComponents),
			ManagedPrometheus: &container.ClusterMonitoringConfigManagedPrometheusArgs{
				Enabled: pulumi.Bool(*s.ManagedPrometheus),
			},
		},
	}
	s.setOptionalInputs(args)
	return args
}

// setOptionalInputs sets the provider's inputs that are omitted unless an option requires them.
func (s ClusterSpec) setOptionalInputs(args *container.ClusterArgs) {
	if *s.PrivateNodes {
		args.PrivateClusterConfig = &container.ClusterPrivateClusterConfigArgs{
			EnablePrivateNodes: pulumi.Bool(true), EnablePrivateEndpoint: pulumi.Bool(s.PrivateEndpoint),
			MasterIpv4CidrBlock: specs.ToOptionalInput(s.ControlPlaneRangeInput),
		}
	}
	// Subsetting requires the add-on. It is never set to false: GKE may enable it automatically, and the provider would
	// replace the cluster to disable it.
	if *s.Addons.HTTPLoadBalancing {
		args.EnableL4IlbSubsetting = pulumi.Bool(true)
	}
	if s.AutoscalingProfile != "" {
		args.ClusterAutoscaling = &container.ClusterClusterAutoscalingArgs{
			AutoscalingProfile: pulumi.String(s.AutoscalingProfile),
		}
	}
	if s.NotificationTopic != nil {
		args.NotificationConfig = &container.ClusterNotificationConfigArgs{
			Pubsub: &container.ClusterNotificationConfigPubsubArgs{
				Enabled: pulumi.Bool(true), Topic: specs.ToOptionalInput(s.NotificationTopic),
			},
		}
	}
	if s.SecurityPosture != "" {
		args.SecurityPostureConfig = &container.ClusterSecurityPostureConfigArgs{Mode: pulumi.String(s.SecurityPosture)}
	}
	if s.CloudDNS {
		args.DnsConfig = &container.ClusterDnsConfigArgs{
			ClusterDns: pulumi.String("CLOUD_DNS"), ClusterDnsScope: pulumi.String("CLUSTER_SCOPE"),
		}
	}
	if s.RBACSecurityGroup != nil {
		args.AuthenticatorGroupsConfig = &container.ClusterAuthenticatorGroupsConfigArgs{
			SecurityGroup: s.RBACSecurityGroup,
		}
	}
	if s.Maintenance != nil {
		args.MaintenancePolicy = s.Maintenance.toProviderInputs()
	}
}

func selectString(condition bool, ifTrue, ifFalse pulumi.String) pulumi.String {
	if condition {
		return ifTrue
	}
	return ifFalse
}

// setDefaultInputs sets defaults for the fields of args that neither an option nor an extra field has set.
func setDefaultInputs(args *container.ClusterArgs, stored clusterInputs) {
	// GKE's default for the default pool, 100 GB of SSD in each zone, exceeds a new project's quota.
	config := args.NodeConfig.(*container.ClusterNodeConfigArgs)
	if config.MachineType == nil && config.DiskType == nil && config.DiskSizeGb == nil {
		config.DiskType, config.DiskSizeGb = pulumi.String(DiskStandard), pulumi.Int(30)
	}
	// The provider does not reset these settings when their blocks are removed.
	if args.ClusterAutoscaling == nil && stored.ClusterAutoscaling != nil {
		args.ClusterAutoscaling = &container.ClusterClusterAutoscalingArgs{
			AutoscalingProfile: pulumi.String(ProfileBalanced),
		}
	}
	if args.NotificationConfig == nil && stored.NotificationConfig != nil {
		args.NotificationConfig = &container.ClusterNotificationConfigArgs{
			Pubsub: &container.ClusterNotificationConfigPubsubArgs{Enabled: pulumi.Bool(false)},
		}
	}
	if args.DnsConfig == nil && stored.DNSConfig != nil {
		args.DnsConfig = &container.ClusterDnsConfigArgs{ClusterDns: pulumi.String("PLATFORM_DEFAULT")}
	}
}

// buildComponentsInput sorts the logging or monitoring components in input by storedOrder, the order in which GKE last
// reported them, because the provider compares the lists in order.
func buildComponentsInput(input pulumi.StringArrayInput, storedOrder []string) pulumi.StringArrayOutput {
	return specs.ConvertInput[pulumi.StringArrayOutput](input, func(names []string) []string {
		if slices.Contains(names, CollectNone) {
			return []string{}
		}
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		slices.SortStableFunc(names, func(a, b string) int {
			return slices.Index(storedOrder, a) - slices.Index(storedOrder, b)
		})
		return names
	})
}

// buildEncryptionInputs omits the block if the cluster already uses the key and GKE reports the state
// ALL_OBJECTS_ENCRYPTION_ENABLED. The provider cannot send that newer value, and would show it as a diff.
func (s ClusterSpec) buildEncryptionInputs(stored databaseEncryption) container.ClusterDatabaseEncryptionPtrInput {
	switch {
	case s.SecretsKMSKey == nil:
		return &container.ClusterDatabaseEncryptionArgs{State: pulumi.String("DECRYPTED")}
	case stored.State != "ALL_OBJECTS_ENCRYPTION_ENABLED":
		return &container.ClusterDatabaseEncryptionArgs{
			State: pulumi.String("ENCRYPTED"), KeyName: specs.ToOptionalInput(s.SecretsKMSKey),
		}
	}
	return s.SecretsKMSKey.ToStringOutput().ApplyT(func(key string) *container.ClusterDatabaseEncryption {
		if key == stored.KeyName {
			return nil
		}
		return &container.ClusterDatabaseEncryption{State: "ENCRYPTED", KeyName: &key}
	}).(container.ClusterDatabaseEncryptionPtrOutput)
}

// buildNodeLocations returns the zones option without a zonal cluster's own zone, which the provider rejects there.
func (s ClusterSpec) buildNodeLocations() pulumi.StringArrayInput {
	if s.Zones == nil {
		return nil
	}
	return pulumi.All(s.Zones, s.Location).ApplyT(func(values []any) []string {
		zones, location := values[0].([]string), values[1]
		return slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return zone == location })
	}).(pulumi.StringArrayOutput)
}

// buildAuthorizedNetworksInputs always returns a block, because without one the IP endpoint accepts every address.
func (s ClusterSpec) buildAuthorizedNetworksInputs() *container.ClusterMasterAuthorizedNetworksConfigArgs {
	type cidrBlock = container.ClusterMasterAuthorizedNetworksConfigCidrBlock
	config := &container.ClusterMasterAuthorizedNetworksConfigArgs{GcpPublicCidrsAccessEnabled: pulumi.Bool(false)}
	if s.AuthorizedNetworks != nil {
		config.CidrBlocks = s.AuthorizedNetworks.ToStringArrayOutput().ApplyT(func(networks []string) []cidrBlock {
			var blocks []cidrBlock
			for _, network := range networks {
				blocks = append(blocks, cidrBlock{CidrBlock: network})
			}
			return blocks
		}).(container.ClusterMasterAuthorizedNetworksConfigCidrBlockArrayOutput)
	}
	return config
}

func (a Addons) toProviderInputs() *container.ClusterAddonsConfigArgs {
	return &container.ClusterAddonsConfigArgs{
		HttpLoadBalancing: &container.ClusterAddonsConfigHttpLoadBalancingArgs{
			Disabled: pulumi.Bool(!*a.HTTPLoadBalancing),
		},
		HorizontalPodAutoscaling: &container.ClusterAddonsConfigHorizontalPodAutoscalingArgs{
			Disabled: pulumi.Bool(!*a.HorizontalPodAutoscaling),
		},
		GcePersistentDiskCsiDriverConfig: &container.ClusterAddonsConfigGcePersistentDiskCsiDriverConfigArgs{
			Enabled: pulumi.Bool(*a.PersistentDiskCSI),
		},
		GcpFilestoreCsiDriverConfig: &container.ClusterAddonsConfigGcpFilestoreCsiDriverConfigArgs{
			Enabled: pulumi.Bool(a.FilestoreCSI),
		},
		GcsFuseCsiDriverConfig: &container.ClusterAddonsConfigGcsFuseCsiDriverConfigArgs{
			Enabled: pulumi.Bool(a.GCSFuseCSI),
		},
		DnsCacheConfig:       &container.ClusterAddonsConfigDnsCacheConfigArgs{Enabled: pulumi.Bool(a.DNSCache)},
		GkeBackupAgentConfig: &container.ClusterAddonsConfigGkeBackupAgentConfigArgs{Enabled: pulumi.Bool(a.Backup)},
		ConfigConnectorConfig: &container.ClusterAddonsConfigConfigConnectorConfigArgs{
			Enabled: pulumi.Bool(a.ConfigConnector),
		},
	}
}
