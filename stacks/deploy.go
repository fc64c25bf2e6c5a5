// Package stacks turns a stack's config into components and outputs. No other package reads config.
package stacks

import (
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/deployments"
	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/rancher"
	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/rancher2"
)

// singletonName is the logical name of each component that a stack has only one of. It is stored in state.
const singletonName = "main"

// Deploy is the Pulumi program: it registers the components and exports the outputs of the stack's config.
func Deploy(ctx *pulumi.Context) error {
	engine.FilterErrorLog(ctx)
	config, err := loadConfig(ctx)
	if err != nil {
		return err
	}
	if err := checkMistypedNamespaces(ctx); err != nil {
		return err
	}
	if ctx, err = markSecrets(ctx, &config.raw); err != nil {
		return err
	}
	// The state may hold pools, whose delete hooks must exist, even if the config has none.
	if err := gke.RegisterHooks(ctx); err != nil {
		return err
	}
	apis := listRequiredAPIs(config.normalized)
	if len(apis) == 0 {
		return ctx.Log.Warn("the config has no poolshift:cluster, poolshift:vms or poolshift:deployments, so the "+
			"stack has no resources", nil)
	}
	project, err := enableAPIs(ctx, config.project, apis)
	if err != nil {
		return err
	}
	if config.raw.Deployments != nil {
		return deployAccess(ctx, project, *config.raw.Deployments)
	}

	// The edits can be validated only after every component is registered and has received its prior state. Until
	// then the gate blocks the project, which every custom resource depends on.
	editGate, resolveEditGate := gate.NewPending()
	edits := &editValidator{ctx: ctx, config: config, vmStates: map[string]*priorstate.ComponentState{}}
	d := &deployer{ctx: ctx, config: config, project: editGate.Block(project), edits: edits}
	if err = d.deployComponents(); err == nil {
		err = edits.validateEdits()
	}
	resolveEditGate(err)
	return err
}

// deployer registers the network, the cluster and the VMs, and gives their prior state to edits.
type deployer struct {
	ctx     *pulumi.Context
	config  *stackConfig
	project pulumi.StringInput
	edits   *editValidator
}

func (d *deployer) deployComponents() error {
	net, err := d.deployNetwork()
	if err != nil {
		return err
	}
	if d.config.raw.Cluster != nil {
		if err := d.deployCluster(net); err != nil {
			return err
		}
	}
	return d.deployVMs(net)
}

func (d *deployer) deployNetwork() (net *network.Network, err error) {
	args := &network.Args{
		Spec:          d.config.raw.Network,
		Project:       d.project,
		ClusterRegion: d.config.getClusterRegion(),
		VMRegions:     d.config.listVMRegions(),
	}
	if cidr := d.config.getControlPlaneRange(); cidr != nil {
		args.ControlPlaneRange = markSecretIfKeyIsSecret(d.ctx, "cluster", cidr.ToStringOutput())
	}
	switch {
	case args.ClusterRegion != "" || len(args.VMRegions) > 0:
		net, err = network.New(d.ctx, singletonName, args, d.edits.networkState.NewOption())
	case len(d.config.raw.VMs) == 0:
		return &network.Network{}, nil
	default:
		// Every VM sets its subnetwork, which may be one that this stack created earlier. Only a component with the
		// network's URN receives that prior state, so register an empty one.
		net = &network.Network{}
		err = d.ctx.RegisterComponentResource(network.Type, singletonName, net, d.edits.networkState.NewOption())
		if err == nil {
			err = d.ctx.RegisterResourceOutputs(net, pulumi.Map{})
		}
	}
	d.edits.components = append(d.edits.components, net)
	return net, err
}

func (d *deployer) deployCluster(net *network.Network) error {
	raw := d.config.raw
	args := gke.ClusterArgs{ClusterSpec: *raw.Cluster, Project: d.project, Pools: raw.Pools, ReportRotations: true}
	if !args.Existing {
		args.Network = gke.ClusterNetwork{
			Network: net.Network, Subnetwork: net.Subnetwork, PodRange: net.PodRange, ServiceRange: net.ServiceRange,
		}
	}
	cluster, err := d.newCluster(args)
	if err != nil {
		return err
	}
	d.edits.cluster = cluster
	exportClusterOutputs(d.ctx, cluster)
	return d.allowRancherWebhook(net)
}

// newCluster registers the cluster, through the Rancher component if the config has one.
func (d *deployer) newCluster(args gke.ClusterArgs) (*gke.Cluster, error) {
	if d.config.raw.Rancher == nil {
		return gke.NewCluster(d.ctx, singletonName, &args)
	}
	managed, err := rancher.NewCluster(d.ctx, singletonName,
		&rancher.ClusterArgs{Spec: *d.config.raw.Rancher, GKE: args}, d.edits.rancherState.NewOptionForType(rancher.Type))
	if err != nil {
		return nil, err
	}
	d.edits.components = append(d.edits.components, managed)
	d.ctx.Export("rancher", pulumi.Map{"clusterId": managed.ID, "url": managed.URL})
	return managed.GKE, nil
}

func exportClusterOutputs(ctx *pulumi.Context, cluster *gke.Cluster) {
	pools := pulumi.Map{}
	for key, pool := range cluster.Pools {
		pools[key] = pulumi.Map{
			"name":         pool.Name,
			"nodeSelector": pool.NodeSelector,
			"nextRotation": pool.NextRotation,
			"lastRotation": pool.LastRotation,
			"unfinished":   pool.Unfinished,
		}
	}
	ctx.Export("pools", pools)
	ctx.Export("clusterName", cluster.Name)
	ctx.Export("kubeconfig", cluster.Kubeconfig)
	ctx.Export("nodeServiceAccount", cluster.NodeServiceAccount)
	ctx.Export("endpoint", cluster.Endpoint)
	ctx.Export("caCertificate", cluster.CACertificate)
	ctx.Export("dnsEndpoint", cluster.DNSEndpoint)
	ctx.Export("network", cluster.Network)
	ctx.Export("subnetwork", cluster.Subnetwork)
	ctx.Export("workloadPool", cluster.WorkloadPool)
}

// allowRancherWebhook lets the control plane connect to Rancher's webhook, without which no namespace can be created.
// The firewall rule is added only with a new registration: a cluster that was registered without the rule works without
// it, and the runner that updates its stack may lack the permission to create firewall rules.
func (d *deployer) allowRancherWebhook(net *network.Network) error {
	const ruleName, port = "rancher-webhook", 9443
	if d.config.raw.Rancher == nil || d.config.raw.Network.Existing != nil || d.config.getControlPlaneRange() == nil {
		return nil
	}
	if _, err := outputs.Await[string](d.ctx, net.URN()); err != nil {
		return err
	}
	hasRule := slices.ContainsFunc(d.edits.networkState.Resources(), func(stored priorstate.Resource) bool {
		return stored.Name() == singletonName+"-"+ruleName
	})
	isRegistered := len(d.edits.rancherState.ListByType(rancher2.ClusterToken)) > 0
	if isRegistered && !hasRule {
		return nil
	}
	return net.AllowWebhooks(ruleName, port)
}

func (d *deployer) deployVMs(net *network.Network) error {
	vmOutputs := pulumi.Map{}
	for _, key := range slices.Sorted(maps.Keys(d.config.raw.VMs)) {
		args := &vm.InstanceArgs{Spec: d.config.raw.VMs[key], Project: d.project}
		normalized := d.config.normalized.VMs[key]
		if normalized.Subnetwork == nil {
			args.Subnetwork = net.VMSubnetworks[getLocationRegion(normalized.Zone)]
		}
		d.edits.vmStates[key] = &priorstate.ComponentState{}
		instance, err := vm.NewInstance(d.ctx, key, args, d.edits.vmStates[key].NewOption())
		if err != nil {
			return err
		}
		d.edits.components = append(d.edits.components, instance)
		diskNames := pulumi.Map{}
		for device, disk := range instance.DataDisks {
			diskNames[device] = disk.Name
		}
		vmOutputs[key] = pulumi.Map{
			"name":           instance.Name,
			"nextRotation":   instance.NextRotation,
			"dataDisks":      diskNames,
			"privateAddress": unsecretAllocatedAddress(instance.PrivateAddress, normalized.PrivateAddress),
			"publicAddress":  unsecretAllocatedAddress(instance.PublicAddress, normalized.PublicAddress),
		}
	}
	if len(vmOutputs) > 0 {
		d.ctx.Export("vms", vmOutputs)
	}
	return nil
}

func deployAccess(ctx *pulumi.Context, project pulumi.StringInput, spec deployments.Spec) error {
	args := &deployments.AccessArgs{Spec: spec, GoogleProject: project}
	access, err := deployments.NewAccess(ctx, singletonName, args)
	if err != nil {
		return err
	}
	ctx.Export("serviceAccount", access.ServiceAccount)
	ctx.Export("settingsCommand", markSecretIfKeyIsSecret(ctx, "deployments", access.SettingsCommand))
	ctx.Export("scheduleCommand", markSecretIfKeyIsSecret(ctx, "deployments", access.ScheduleCommand))
	return nil
}
