package network

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/typetokens"
	"github.com/poolshift/poolshift/internal/validate"
)

// storedVPC holds the stored outputs of the VPC.
type storedVPC struct {
	Project string `json:"project"`
	Name    string `json:"name"`
}

// storedSubnet holds the stored inputs of a subnet.
type storedSubnet struct {
	Region          string                 `json:"region"`
	CIDR            string                 `json:"ipCidrRange"`
	SecondaryRanges []storedSecondaryRange `json:"secondaryIpRanges"`
}

type storedSecondaryRange struct {
	Name string `json:"rangeName"`
	CIDR string `json:"ipCidrRange"`
}

// isForCluster reports whether the subnet is the cluster's, which is the only one with a pod range.
func (s storedSubnet) isForCluster() bool {
	return slices.ContainsFunc(s.SecondaryRanges, func(r storedSecondaryRange) bool { return r.Name == podRangeName })
}

// editValidator compares a Network's args with its prior state.
type editValidator struct {
	ctx  *pulumi.Context
	name string
	// args are normalized.
	args    Args
	network *Network
	prior   *priorstate.ComponentState
}

// validateEdits rejects an edit that would delete the VPC or a subnet while it is in use, and warns if NAT is removed.
func (v *editValidator) validateEdits() error {
	await := &outputs.Awaiter{Context: v.ctx}
	project := await.Get[string](v.args.Project)
	var problems validate.Problems
	for _, stored := range v.prior.ListByType(typetokens.Network) {
		vpc, err := stored.DecodeOutputs[storedVPC]()
		if err != nil {
			return err
		}
		switch {
		case v.args.Existing != nil:
			problems.Addf("existing", "this stack created the network %s, and this edit would delete it. To transfer "+
				"it to another owner, or to keep it while resources move out of it, first %s",
				vpc.Name, priorstate.FormatStateMoveCommands(v.ctx, v.prior.Resources()[0]))
		case project != "" && vpc.Project != "" && project != vpc.Project:
			problems.Addf("project", "the network is in %s, and would be deleted with all resources in it before its "+
				"replacement is created; use a separate stack for another project", vpc.Project)
		default:
			for _, subnet := range v.prior.ListByType(typetokens.Subnetwork) {
				if err := v.checkSubnetRanges(&problems, await, subnet); err != nil {
					return err
				}
			}
		}
	}
	if await.Err != nil {
		return await.Err
	}
	if err := problems.Err(); err != nil {
		return fmt.Errorf("network %q: %w", v.name, err)
	}
	return v.warnIfNATIsRemoved()
}

// checkSubnetRanges rejects a change to the ranges of a subnet that is kept, except a wider primary range, which
// Compute Engine applies in place. For any other change the provider deletes the subnet before it creates the
// replacement, and Pulumi first deletes the cluster or the VMs in it.
func (v *editValidator) checkSubnetRanges(
	problems *validate.Problems, await *outputs.Awaiter, stored priorstate.Resource,
) error {
	subnet, err := stored.DecodeInputs[storedSubnet]()
	if err != nil {
		return err
	}
	const (
		clusterAdvice = "; to renumber, remove the cluster in one update and add it again in the next"
		vmAdvice      = "; to renumber, remove the region's VMs in one update and add them again in the next"
	)
	redactIfSecret := func(cidr string) string {
		if stored.HasSecretInputs {
			return "[secret]"
		}
		return cidr
	}
	switch {
	case subnet.isForCluster() && subnet.Region == v.args.ClusterRegion:
		if !containsRange(await.Get[string](v.args.NodesInput), subnet.CIDR) {
			problems.Addf("nodes", "the cluster's nodes are in %s, which can only be widened"+clusterAdvice,
				redactIfSecret(subnet.CIDR))
		}
		options := map[string]pulumi.StringInput{podRangeName: v.args.PodsInput, serviceRangeName: v.args.ServicesInput}
		for _, current := range subnet.SecondaryRanges {
			if desired := await.Get[string](options[current.Name]); desired != "" && desired != current.CIDR {
				problems.Addf(current.Name, "the cluster uses %s, which cannot change"+clusterAdvice,
					redactIfSecret(current.CIDR))
			}
		}
	case !subnet.isForCluster() && slices.Contains(v.args.VMRegions, subnet.Region):
		if !containsRange(await.Get[string](v.args.getVMRange(subnet.Region)), subnet.CIDR) {
			problems.Addf(validate.JoinPath("vmRanges", subnet.Region),
				"the VMs are in %s, which can only be widened"+vmAdvice, redactIfSecret(subnet.CIDR))
		}
	}
	return nil
}

func (v *editValidator) warnIfNATIsRemoved() error {
	if v.args.Existing != nil || *v.args.NAT || len(v.prior.ListByType(typetokens.RouterNAT)) == 0 {
		return nil
	}
	return v.ctx.Log.Warn("nat: private nodes and VMs with no public address lose outbound internet access, and can "+
		"then pull images only from Google's registries", &pulumi.LogArgs{Resource: v.network})
}

// containsRange reports whether the range outer contains the range inner. It is true if outer is empty, which means
// unknown in a preview.
func containsRange(outer, inner string) bool {
	if outer == "" {
		return true
	}
	outerPrefix, _ := netip.ParsePrefix(outer) // Spec.normalize has validated both, in this run or an earlier one.
	innerPrefix, _ := netip.ParsePrefix(inner)
	return outerPrefix.Bits() <= innerPrefix.Bits() && outerPrefix.Contains(innerPrefix.Addr())
}
