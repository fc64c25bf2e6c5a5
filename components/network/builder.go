package network

import (
	"slices"
	"strconv"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

const (
	// These name the secondary ranges of the cluster's subnet, and equal the keys of their options.
	podRangeName, serviceRangeName = "pods", "services"
	// iapRange is the source range of Identity-Aware Proxy's TCP forwarding.
	iapRange = "35.235.240.0/20"
	// maxNameLength is Compute Engine's limit on a resource's name.
	maxNameLength = 63
)

// builder registers the resources of a Network and sets its outputs.
type builder struct {
	ctx  *pulumi.Context
	name string
	// args are normalized.
	args    Args
	network *Network
}

// referenceExistingNetwork sets the outputs to the paths of a network that is managed elsewhere.
func (b *builder) referenceExistingNetwork(outputGate, editGate gate.Gate) {
	n, existing := b.network, b.args.Existing
	project := existing.HostProject
	if project == nil {
		project = gcpprovider.ResolveProject(b.ctx, n, b.args.Project)
	}
	project = editGate.Block(project)
	formatSubnetPath := func(region string) pulumi.StringOutput {
		return pulumi.Sprintf("projects/%s/regions/%s/subnetworks/%s", project, region, existing.Subnetwork)
	}
	n.Network = pulumi.Sprintf("projects/%s/global/networks/%s", project, outputGate.Block(existing.Network))
	if b.args.ClusterRegion != "" {
		n.Subnetwork = formatSubnetPath(b.args.ClusterRegion)
		n.PodRange, n.ServiceRange = existing.PodRange, existing.ServiceRange
	}
	for _, region := range b.args.VMRegions {
		n.VMSubnetworks[region] = formatSubnetPath(region)
	}
}

// registerNetwork registers the VPC and the resources in it. Those all depend on the VPC, so only its inputs are gated.
func (b *builder) registerNetwork(outputGate, editGate gate.Gate) error {
	vpc, err := compute.NewNetwork(b.ctx, b.name, &compute.NetworkArgs{
		Project:               outputGate.BlockOptional(b.args.Project),
		Name:                  editGate.Block(b.formatCloudName()),
		AutoCreateSubnetworks: pulumi.Bool(false),
	}, b.newChildOptions())
	if err != nil {
		return err
	}
	b.network.Network = vpc.ID().ToStringOutput()

	nats := natByRegion{}
	if b.args.ClusterRegion != "" {
		b.network.PodRange, b.network.ServiceRange = pulumi.String(podRangeName), pulumi.String(serviceRangeName)
		b.network.Subnetwork, err = b.registerSubnet("nodes", b.args.ClusterRegion, nats, &compute.SubnetworkArgs{
			IpCidrRange: b.args.NodesInput,
			SecondaryIpRanges: compute.SubnetworkSecondaryIpRangeArray{
				newSecondaryRange(podRangeName, b.args.PodsInput),
				newSecondaryRange(serviceRangeName, b.args.ServicesInput),
			},
		})
		if err != nil {
			return err
		}
	}
	var vmRanges pulumi.StringArray
	for _, region := range b.args.VMRegions {
		cidr := b.args.getVMRange(region)
		subnet, err := b.registerSubnet("vms", region, nats, &compute.SubnetworkArgs{IpCidrRange: cidr})
		if err != nil {
			return err
		}
		b.network.VMSubnetworks[region], vmRanges = subnet, append(vmRanges, cidr)
	}
	if b.args.IAPSSH && len(vmRanges) > 0 {
		return b.registerIAPFirewall(vmRanges)
	}
	return nil
}

func newSecondaryRange(name string, cidr pulumi.StringInput) compute.SubnetworkSecondaryIpRangeArgs {
	return compute.SubnetworkSecondaryIpRangeArgs{RangeName: pulumi.String(name), IpCidrRange: cidr}
}

// natByRegion holds the NATs that are registered. All subnets of a region share one.
type natByRegion map[string]*compute.RouterNat

// registerSubnet completes args, which hold the address ranges, and registers the subnet. If NAT is enabled and region
// is not in nats, it adds a NAT. The returned path depends on the NAT.
func (b *builder) registerSubnet(
	purpose, region string, nats natByRegion, args *compute.SubnetworkArgs,
) (path pulumi.StringOutput, err error) {
	var dependencies []pulumi.Resource
	if *b.args.NAT {
		if nats[region] == nil {
			if nats[region], err = b.registerNAT(region); err != nil {
				return pulumi.StringOutput{}, err
			}
		}
		dependencies = append(dependencies, nats[region])
	}
	args.Project, args.Region, args.Network = specs.ToOptionalInput(b.args.Project), pulumi.String(region),
		b.network.Network
	args.Name, args.PrivateIpGoogleAccess = b.formatCloudName(purpose), pulumi.Bool(true)
	subnet, err := compute.NewSubnetwork(b.ctx, b.name+"-"+purpose+"-"+region, args, b.newChildOptions())
	if err != nil {
		return pulumi.StringOutput{}, err
	}
	return outputs.WithDependencies(subnet.ID().ToStringOutput(), dependencies...), nil
}

func (b *builder) registerNAT(region string) (*compute.RouterNat, error) {
	router, err := compute.NewRouter(b.ctx, b.name+"-"+region, &compute.RouterArgs{
		Project: specs.ToOptionalInput(b.args.Project),
		Name:    b.formatCloudName(),
		Region:  pulumi.String(region),
		Network: b.network.Network,
	}, b.newChildOptions())
	if err != nil {
		return nil, err
	}
	return compute.NewRouterNat(b.ctx, b.name+"-"+region, &compute.RouterNatArgs{
		Project:                       specs.ToOptionalInput(b.args.Project),
		Name:                          pulumi.String("nat"),
		Region:                        pulumi.String(region),
		Router:                        router.Name,
		NatIpAllocateOption:           pulumi.String("AUTO_ONLY"),
		SourceSubnetworkIpRangesToNat: pulumi.String("ALL_SUBNETWORKS_ALL_IP_RANGES"),
		// The pods of a node share its NAT ports, and would exhaust the static allocation of 64.
		EnableDynamicPortAllocation:      pulumi.Bool(true),
		EnableEndpointIndependentMapping: pulumi.Bool(false),
	}, b.newChildOptions())
}

func (b *builder) registerIAPFirewall(vmRanges pulumi.StringArray) error {
	_, err := compute.NewFirewall(b.ctx, b.name+"-iap-ssh", &compute.FirewallArgs{
		Project:           specs.ToOptionalInput(b.args.Project),
		Name:              b.formatCloudName("iap-ssh"),
		Network:           b.network.Network,
		SourceRanges:      pulumi.ToStringArray([]string{iapRange}),
		DestinationRanges: vmRanges,
		Allows:            allowTCPPorts(22),
	}, b.newChildOptions())
	return err
}

func (b *builder) registerWebhookFirewall(ruleName string, ports []int) error {
	project := b.args.Project
	if existing := b.args.Existing; existing != nil && existing.HostProject != nil {
		project = existing.HostProject
	}
	_, err := compute.NewFirewall(b.ctx, b.name+"-"+ruleName, &compute.FirewallArgs{
		Project:      specs.ToOptionalInput(project),
		Name:         b.formatCloudName(ruleName),
		Network:      b.network.Network,
		SourceRanges: pulumi.StringArray{b.args.ControlPlaneRange},
		Allows:       allowTCPPorts(ports...),
	}, b.newChildOptions())
	return err
}

func allowTCPPorts(ports ...int) compute.FirewallAllowArray {
	var inputs pulumi.StringArray
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		inputs = append(inputs, pulumi.String(strconv.Itoa(port)))
	}
	return compute.FirewallAllowArray{compute.FirewallAllowArgs{Protocol: pulumi.String("tcp"), Ports: inputs}}
}

// formatCloudName returns a resource's name in Google Cloud.
func (b *builder) formatCloudName(suffixes ...string) pulumi.String {
	parts := append([]string{b.ctx.Project(), b.name}, suffixes...)
	return pulumi.String(gcpprovider.FormatStackScopedName(b.ctx, maxNameLength, parts...))
}

// newChildOptions ignores changes to the name, which includes the stack's name, so that renaming a stack replaces
// nothing.
func (b *builder) newChildOptions() pulumi.ResourceOption {
	return pulumi.Composite(pulumi.Parent(b.network), pulumi.IgnoreChanges([]string{"name"}))
}
