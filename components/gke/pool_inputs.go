package gke

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

// legacyEndpointsKey is a metadata key that GKE adds automatically. It is always sent, because the provider would
// replace the pool to remove it.
const legacyEndpointsKey = "disable-legacy-endpoints"

// Special values of PoolSpec.Reservation. Any other value is the name of a reservation.
const (
	reservationAny  = "any"
	reservationNone = "none"
)

// immutablePoolInputs are the provider's fields that change only with a new generation: all except those that GKE
// changes without recreating a node. Changes to them are ignored, so that no edit, drift or provider bug can recreate
// nodes in place or replace the pool under the same name. A replacement is still created from the program's values.
// cluster is excluded, so that the engine replaces a pool whose cluster it replaces.
var immutablePoolInputs = slices.Concat(
	specs.ListProviderKeys[container.NodePoolArgs]("",
		"name", "cluster", "nodeConfig", "nodeCount", "nodeLocations", "autoscaling", "management", "upgradeSettings"),
	specs.ListProviderKeys[container.NodePoolNodeConfigArgs]("nodeConfig", "labels", "taints", "tags", "effectiveTaints"),
)

// reservedPoolInputs are the provider's fields that NodePoolArgs.Extra must not set, even if their options are unset.
var reservedPoolInputs = []string{
	"name", "namePrefix", "nodeCount", "initialNodeCount", "nodeLocations", "autoscaling", "version",
	"nodeConfig.tags", "nodeConfig.taints", "networkConfig.podRange",
}

// getTaints returns a normalized spec's taints as an output whose value is a []Taint. If the output is secret, no
// taint's key or value may be shown.
func (s PoolSpec) getTaints() pulumi.Output {
	if s.TaintsInput == nil {
		return pulumi.Any([]Taint{})
	}
	return s.TaintsInput
}

// toProviderInputs maps a normalized spec to the provider's inputs, except those that setPlannedInputs sets.
func (s PoolSpec) toProviderInputs(key string, cluster ClusterRef) *container.NodePoolArgs {
	args := &container.NodePoolArgs{
		Project:       specs.ToOptionalInput(cluster.Project),
		Location:      specs.ToOptionalInput(cluster.Location),
		Cluster:       cluster.Name,
		NodeLocations: s.Zones,
		Management: &container.NodePoolManagementArgs{
			AutoRepair: pulumi.Bool(*s.AutoRepair), AutoUpgrade: pulumi.Bool(*s.AutoUpgrade),
		},
		UpgradeSettings: s.Upgrade.toProviderInputs(),
		NodeConfig:      s.buildNodeConfigInputs(key, cluster),
		MaxPodsPerNode:  pulumi.Int(s.MaxPodsPerNode),
	}
	if !s.isSizedOutsideProvider() {
		args.NodeCount = pulumi.IntPtrFromPtr(s.NodeCount)
	}
	if a := s.Autoscaling; a != nil {
		args.Autoscaling = &container.NodePoolAutoscalingArgs{
			MinNodeCount: pulumi.Int(a.Min), MaxNodeCount: pulumi.Int(a.Max),
			TotalMinNodeCount: pulumi.Int(a.TotalMin), TotalMaxNodeCount: pulumi.Int(a.TotalMax),
			LocationPolicy: pulumi.String(s.getLocationPolicy()),
		}
	}
	// setPlannedInputs adds to this block, so it must be an Args struct and not the output that specs.Overlay would
	// set.
	if s.PodRange != nil || s.ExtraFields["networkConfig"] != nil {
		args.NetworkConfig = &container.NodePoolNetworkConfigArgs{PodRange: specs.ToOptionalInput(s.PodRange)}
	}
	if s.CompactPlacement {
		args.PlacementPolicy = &container.NodePoolPlacementPolicyArgs{Type: pulumi.String("COMPACT")}
	}
	return args
}

func (s PoolSpec) getLocationPolicy() string {
	if s.Spot || s.Preemptible {
		return cmp.Or(s.Autoscaling.LocationPolicy, LocationAny)
	}
	return cmp.Or(s.Autoscaling.LocationPolicy, LocationBalanced)
}

func (s PoolSpec) buildNodeConfigInputs(key string, cluster ClusterRef) *container.NodePoolNodeConfigArgs {
	config := &container.NodePoolNodeConfigArgs{
		MachineType:    specs.ToOptionalInput(s.MachineType),
		DiskSizeGb:     pulumi.Int(s.DiskSizeGb),
		DiskType:       gcpprovider.ResolveDiskType(s.MachineType, s.DiskType),
		BootDiskKmsKey: specs.ToOptionalInput(s.DiskKMSKey),
		ImageType:      pulumi.String(s.ImageType),
		Spot:           pulumi.Bool(s.Spot),
		Preemptible:    pulumi.Bool(s.Preemptible),
		ServiceAccount: specs.ToOptionalInput(s.ServiceAccount),
		OauthScopes:    s.OAuthScopesInput,
		Labels:         specs.MergeDefaultEntries(s.Labels, map[string]string{PoolLabel: key}),
		Tags:           s.Tags,
		ResourceLabels: s.ResourceLabels,
		Metadata:       specs.MergeDefaultEntries(s.Metadata, map[string]string{legacyEndpointsKey: "true"}),
		MinCpuPlatform: specs.ToOptionalString(s.MinCPUPlatform),
		ShieldedInstanceConfig: &container.NodePoolNodeConfigShieldedInstanceConfigArgs{
			EnableSecureBoot:          pulumi.Bool(*s.SecureBoot),
			EnableIntegrityMonitoring: pulumi.Bool(*s.IntegrityMonitoring),
		},
		KubeletConfig:       s.Kubelet.toProviderInputs(),
		ReservationAffinity: buildReservationInputs(s.Reservation),
	}
	if s.TaintsInput != nil {
		config.Taints = specs.ConvertInput[container.NodePoolNodeConfigTaintArrayOutput](s.TaintsInput, buildTaintInputs)
	}
	if s.ExposeNodeIdentity {
		config.WorkloadMetadataConfig = &container.NodePoolNodeConfigWorkloadMetadataConfigArgs{
			Mode: pulumi.String("GCE_METADATA"),
		}
	} else if cluster.hasWorkloadIdentity {
		config.WorkloadMetadataConfig = &container.NodePoolNodeConfigWorkloadMetadataConfigArgs{
			Mode: pulumi.String("GKE_METADATA"),
		}
	}
	if s.GPU != nil {
		config.GuestAccelerators = container.NodePoolNodeConfigGuestAcceleratorArray{s.GPU.toProviderInputs()}
	}
	if ssds := s.LocalSSDs; ssds != nil && ssds.Use == SSDBlock {
		config.LocalNvmeSsdBlockConfig = &container.NodePoolNodeConfigLocalNvmeSsdBlockConfigArgs{
			LocalSsdCount: pulumi.Int(ssds.Count),
		}
	} else if ssds != nil {
		config.EphemeralStorageLocalSsdConfig = &container.NodePoolNodeConfigEphemeralStorageLocalSsdConfigArgs{
			LocalSsdCount: pulumi.Int(ssds.Count),
		}
	}
	if s.Confidential {
		config.ConfidentialNodes = &container.NodePoolNodeConfigConfidentialNodesArgs{Enabled: pulumi.Bool(true)}
	}
	if s.GVNIC {
		config.Gvnic = &container.NodePoolNodeConfigGvnicArgs{Enabled: pulumi.Bool(true)}
	}
	if s.ImageStreaming {
		config.GcfsConfig = &container.NodePoolNodeConfigGcfsConfigArgs{Enabled: pulumi.Bool(true)}
	}
	if s.SysctlsInput != nil {
		config.LinuxNodeConfig = &container.NodePoolNodeConfigLinuxNodeConfigArgs{Sysctls: s.SysctlsInput}
	}
	return config
}

func buildTaintInputs(taints []Taint) (inputs []container.NodePoolNodeConfigTaint) {
	for _, taint := range taints {
		inputs = append(inputs, container.NodePoolNodeConfigTaint{
			Key: taint.Key, Value: taint.Value, Effect: capacity.GKETaintEffects[taint.Effect],
		})
	}
	return inputs
}

func (k Kubelet) toProviderInputs() container.NodePoolNodeConfigKubeletConfigPtrInput {
	isDefault := k.CPUManagerPolicy == CPUManagerNone && *k.CPUCFSQuota &&
		k.CPUCFSQuotaPeriod == 100*time.Millisecond && k.PodPidsLimit == 0 && k.ReadOnlyPort == nil
	if isDefault {
		return nil
	}
	args := &container.NodePoolNodeConfigKubeletConfigArgs{
		CpuManagerPolicy: pulumi.String(k.CPUManagerPolicy),
		// If this were omitted, the provider would send false, and no CPU limit would be enforced.
		CpuCfsQuota:       pulumi.Bool(*k.CPUCFSQuota),
		CpuCfsQuotaPeriod: pulumi.String(k.CPUCFSQuotaPeriod.String()),
		PodPidsLimit:      specs.ToOptionalInt(k.PodPidsLimit),
	}
	if k.ReadOnlyPort != nil {
		args.InsecureKubeletReadonlyPortEnabled = selectString(*k.ReadOnlyPort, "TRUE", "FALSE")
	}
	return args
}

func (g GPU) toProviderInputs() container.NodePoolNodeConfigGuestAcceleratorArgs {
	args := container.NodePoolNodeConfigGuestAcceleratorArgs{
		Type: pulumi.String(g.Type), Count: pulumi.Int(g.Count), GpuPartitionSize: specs.ToOptionalString(g.PartitionSize),
		GpuDriverInstallationConfig: &container.NodePoolNodeConfigGuestAcceleratorGpuDriverInstallationConfigArgs{
			GpuDriverVersion: pulumi.String(g.DriverVersion),
		},
	}
	if g.Sharing != "" {
		args.GpuSharingConfig = &container.NodePoolNodeConfigGuestAcceleratorGpuSharingConfigArgs{
			GpuSharingStrategy: pulumi.String(g.Sharing), MaxSharedClientsPerGpu: pulumi.Int(g.MaxSharedClients),
		}
	}
	return args
}

func buildReservationInputs(reservation pulumi.StringInput) container.NodePoolNodeConfigReservationAffinityPtrInput {
	if reservation == nil {
		return nil
	}
	return reservation.ToStringOutput().ApplyT(func(name string) *container.NodePoolNodeConfigReservationAffinity {
		switch name {
		case reservationAny, "":
			return nil
		case reservationNone:
			return &container.NodePoolNodeConfigReservationAffinity{ConsumeReservationType: "NO_RESERVATION"}
		}
		return &container.NodePoolNodeConfigReservationAffinity{
			ConsumeReservationType: "SPECIFIC_RESERVATION",
			Key:                    new("compute.googleapis.com/reservation-name"),
			Values:                 []string{name},
		}
	}).(container.NodePoolNodeConfigReservationAffinityPtrOutput)
}

func (u Upgrade) toProviderInputs() *container.NodePoolUpgradeSettingsArgs {
	if u.BlueGreen == nil {
		return &container.NodePoolUpgradeSettingsArgs{
			Strategy:       pulumi.String("SURGE"),
			MaxSurge:       pulumi.Int(ptr.Deref(u.MaxSurge, 1)),
			MaxUnavailable: pulumi.Int(u.MaxUnavailable),
		}
	}
	formatSeconds := func(d time.Duration) pulumi.String { return pulumi.String(fmt.Sprintf("%.0fs", d.Seconds())) }
	policy := container.NodePoolUpgradeSettingsBlueGreenSettingsStandardRolloutPolicyArgs{
		BatchSoakDuration: formatSeconds(u.BlueGreen.BatchSoak),
	}
	if u.BlueGreen.BatchPercent > 0 {
		policy.BatchPercentage = pulumi.Float64(float64(u.BlueGreen.BatchPercent) / 100)
	} else {
		policy.BatchNodeCount = pulumi.Int(max(1, u.BlueGreen.BatchNodeCount))
	}
	return &container.NodePoolUpgradeSettingsArgs{
		Strategy: pulumi.String("BLUE_GREEN"),
		BlueGreenSettings: &container.NodePoolUpgradeSettingsBlueGreenSettingsArgs{
			NodePoolSoakDuration: formatSeconds(u.BlueGreen.Soak), StandardRolloutPolicy: policy,
		},
	}
}
