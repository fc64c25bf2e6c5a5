// Package network provides the VPC, subnets and Cloud NAT for a cluster and for VMs, or references existing ones.
package network

import (
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// Type is the component's type token.
const Type = "poolshift:network:Network"

// Args are the inputs of a Network. The regions determine which resources exist, so they cannot be outputs.
type Args struct {
	Spec
	// Project defaults to the provider's project.
	Project pulumi.StringInput
	// ClusterRegion gets a subnet with pod and service ranges, unless it is empty.
	ClusterRegion string
	// VMRegions each get a subnet for VMs.
	VMRegions []string
	// ControlPlaneRange is the control plane's range, for a cluster with private nodes. WebhookPorts and AllowWebhooks
	// require it.
	ControlPlaneRange pulumi.StringInput
}

// Network is the VPC and the subnets of a cluster and of VMs. A subnet's output resolves after its region's NAT exists.
type Network struct {
	pulumi.ResourceState

	// Network is the VPC's path.
	Network pulumi.StringOutput
	// Subnetwork, PodRange and ServiceRange are for gke.ClusterNetwork. They are nil if ClusterRegion is empty, and
	// the ranges also if Existing does not name them.
	Subnetwork, PodRange, ServiceRange pulumi.StringInput
	// VMSubnetworks are the subnets' paths, by region.
	VMSubnetworks map[string]pulumi.StringOutput

	builder builder
}

// New registers a Network.
func New(ctx *pulumi.Context, name string, args *Args, opts ...pulumi.ResourceOption) (*Network, error) {
	args = specs.CopyArgs(args)
	normalized, err := normalizeArgs(*args)
	if err != nil {
		return nil, fmt.Errorf("network %q: %w", name, err)
	}
	n := &Network{VMSubnetworks: map[string]pulumi.StringOutput{}}
	prior := &priorstate.ComponentState{}
	if err := ctx.RegisterComponentResource(Type, name, n, pulumi.Composite(opts...), prior.NewOption()); err != nil {
		return nil, err
	}
	outputGate := specs.ValidateOutputs(ctx, fmt.Sprintf("network %q", name), args, func(resolved *Args) error {
		return resolved.Validate(resolved.ClusterRegion, resolved.VMRegions)
	})
	edits := &editValidator{ctx: ctx, name: name, args: normalized, network: n, prior: prior}
	editGate := gate.NewAfterRegistration(ctx, n, edits.validateEdits)

	n.builder = builder{ctx: ctx, name: name, args: normalized, network: n}
	if normalized.Existing != nil {
		n.builder.referenceExistingNetwork(outputGate, editGate)
	} else if err := n.builder.registerNetwork(outputGate, editGate); err != nil {
		return nil, err
	}
	if len(normalized.WebhookPorts) > 0 {
		if err := n.AllowWebhooks("webhooks", normalized.WebhookPorts...); err != nil {
			return nil, err
		}
	}
	return n, ctx.RegisterResourceOutputs(n, pulumi.Map{"network": n.Network})
}

// AllowWebhooks adds a firewall rule with the given name that lets the cluster's control plane connect to TCP ports.
// GKE's own rule allows only 443 and 10250.
func (n *Network) AllowWebhooks(name string, ports ...int) error {
	// A rule with no source range would allow the whole internet, and a rule with no port would allow every port.
	if n.builder.args.ControlPlaneRange == nil || len(ports) == 0 {
		return fmt.Errorf("network %q: firewall rule %s requires ControlPlaneRange and at least one port",
			n.builder.name, name)
	}
	return n.builder.registerWebhookFirewall(name, ports)
}

// normalizeArgs returns a with its Spec normalized and its VMRegions sorted and unique.
func normalizeArgs(a Args) (Args, error) {
	a.VMRegions = slices.Compact(slices.Sorted(slices.Values(a.VMRegions)))
	var problems validate.Problems
	a.Spec, problems = a.normalize(a.ClusterRegion, a.VMRegions)
	problems.CheckRegion("clusterRegion", a.ClusterRegion)
	for _, region := range a.VMRegions {
		problems.CheckRegion("vmRegions", region)
	}
	if len(a.WebhookPorts) > 0 && a.ControlPlaneRange == nil {
		problems.Addf("controlPlaneRange", "required for webhookPorts")
	}
	return a, problems.Err()
}
