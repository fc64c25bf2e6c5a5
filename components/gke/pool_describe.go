package gke

import (
	"cmp"
	"maps"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gkepolicy"
)

// sandboxRuntimeKey is the key of the label and the taint that GKE Sandbox adds to its nodes.
const sandboxRuntimeKey = "sandbox.gke.io/runtime"

// poolExtraFields are the fields of PoolSpec.ExtraFields that affect scheduling.
type poolExtraFields struct {
	NodeConfig struct {
		SandboxConfig struct {
			SandboxType string `json:"sandboxType"`
		} `json:"sandboxConfig"`
	} `json:"nodeConfig"`
}

// describePool translates the options that affect sizing and scheduling into the GKE API's types.
func (p *NodePool) describePool(await *outputs.Awaiter, name string) *gkeapi.NodePool {
	spec := p.spec
	resolve := func(input pulumi.StringInput) string { return await.Get[string](input) }
	pool := spec.describeMachines(resolve, await.Get[[]string](spec.Zones), resolve(p.location))
	pool.Name, pool.Version = name, resolve(spec.Version)
	pool.NetworkConfig = &gkeapi.NodeNetworkConfig{PodRange: resolve(spec.PodRange)}

	config := pool.Config
	config.Labels = map[string]string{PoolLabel: p.key}
	maps.Copy(config.Labels, await.Get[map[string]string](spec.Labels))
	addTaint := func(key, value, effect string) {
		config.Taints = append(config.Taints,
			&gkeapi.NodeTaint{Key: key, Value: value, Effect: capacity.GKETaintEffects[effect]})
	}
	for _, taint := range await.Get[[]Taint](spec.getTaints()) {
		addTaint(taint.Key, taint.Value, taint.Effect)
	}
	if runtime := spec.getSandboxRuntime(); runtime != "" {
		config.Labels[sandboxRuntimeKey] = runtime
		addTaint(sandboxRuntimeKey, runtime, NoSchedule)
	}
	return pool
}

// getSandboxRuntime returns the value of sandboxRuntimeKey, or an empty string if the pool does not use GKE Sandbox.
func (s PoolSpec) getSandboxRuntime() string {
	// specs.Overlay has validated the fields. It also accepts an empty string for a block, which means unset.
	extra, _ := engine.DecodeProperties[poolExtraFields](s.ExtraFields)
	return strings.ToLower(extra.NodeConfig.SandboxConfig.SandboxType)
}

// describeMachines describes the pool's VMs and their initial count per zone. resolve returns the value of an input.
func (s PoolSpec) describeMachines(
	resolve func(pulumi.StringInput) string, zones []string, location string,
) *gkeapi.NodePool {
	machineType := resolve(s.MachineType)
	config := &gkeapi.NodeConfig{
		MachineType: machineType, Spot: s.Spot, Preemptible: s.Preemptible,
		DiskSizeGb: int64(s.DiskSizeGb), DiskType: cmp.Or(s.DiskType, gcp.GetDefaultDiskType(machineType)),
	}
	if name := resolve(s.Reservation); name != "" && name != reservationAny && name != reservationNone {
		config.ReservationAffinity = &gkeapi.ReservationAffinity{Values: []string{name}}
	}
	if ssds := s.LocalSSDs; ssds != nil && ssds.Use == SSDBlock {
		config.LocalNvmeSsdBlockConfig = &gkeapi.LocalNvmeSsdBlockConfig{LocalSsdCount: int64(ssds.Count)}
	} else if ssds != nil {
		config.EphemeralStorageLocalSsdConfig = &gkeapi.EphemeralStorageLocalSsdConfig{LocalSsdCount: int64(ssds.Count)}
	}
	if gpu := s.GPU; gpu != nil {
		config.Accelerators = []*gkeapi.AcceleratorConfig{{
			AcceleratorType: gpu.Type, AcceleratorCount: int64(gpu.Count), GpuPartitionSize: gpu.PartitionSize,
			GpuSharingConfig: &gkeapi.GPUSharingConfig{MaxSharedClientsPerGpu: int64(gpu.MaxSharedClients)},
		}}
	}
	autoscaling := s.describeAutoscaling()
	return &gkeapi.NodePool{
		Config: config, Locations: zones, Autoscaling: autoscaling,
		MaxPodsConstraint: &gkeapi.MaxPodsConstraint{MaxPodsPerNode: int64(s.MaxPodsPerNode)},
		InitialNodeCount:  gkepolicy.ComputeInitialNodeCount(s.NodeCount, autoscaling, zones, location),
	}
}

// describeAutoscaling returns nil if the pool has a fixed size.
func (s PoolSpec) describeAutoscaling() *gkeapi.NodePoolAutoscaling {
	autoscaling := s.Autoscaling
	if autoscaling == nil {
		return nil
	}
	return &gkeapi.NodePoolAutoscaling{
		Enabled: true, LocationPolicy: s.getLocationPolicy(),
		MinNodeCount: int64(autoscaling.Min), MaxNodeCount: int64(autoscaling.Max),
		TotalMinNodeCount: int64(autoscaling.TotalMin), TotalMaxNodeCount: int64(autoscaling.TotalMax),
	}
}
