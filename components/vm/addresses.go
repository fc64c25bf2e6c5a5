package vm

import (
	"path"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/engine/secrets"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// The address kinds are part of the addresses' logical names and cloud names, so they are a stored format.
const publicKind, privateKind = "public", "private"

// ensureAddress returns the fixed IP address that option specifies, or nil if it specifies none. For `static`, it
// registers an address with args.
func (i *Instance) ensureAddress(kind string, option pulumi.StringInput, zone pulumi.StringOutput,
	args *compute.AddressArgs,
) (pulumi.StringInput, error) {
	switch {
	case isKeyword(option, None) || isKeyword(option, Ephemeral):
		return nil, nil
	case !isKeyword(option, Static):
		return option, nil
	}
	args.Project, args.Region = specs.ToOptionalInput(i.project), zone.ApplyT(validate.GetRegion).(pulumi.StringOutput)
	address, err := i.registerAddress(kind, args)
	if err != nil {
		return nil, err
	}
	return address.Address, nil
}

func (i *Instance) registerAddress(kind string, args *compute.AddressArgs) (*compute.Address, error) {
	args.Name = pulumi.String(gcpprovider.FormatStackScopedName(i.ctx, maxNameLength, i.name, kind))
	return compute.NewAddress(i.ctx, formatChildName(i.name, kind), args,
		pulumi.Parent(i), pulumi.IgnoreChanges([]string{"name"}))
}

// checkAddresses rejects edits that would release a static address that the VM still specifies.
func (i *Instance) checkAddresses(problems *validate.Problems, desired resolvedOptions) {
	const advice = "; to release it, first set this option to `ephemeral` in a separate update"
	for _, option := range []struct{ kind, value string }{
		{privateKind, desired.privateAddress},
		{publicKind, desired.publicAddress},
	} {
		current, exists := i.stored.addresses[option.kind]
		if !exists {
			continue
		}
		field := option.kind + "Address"
		isSubnetChanged := desired.subnetwork != "" && path.Base(desired.subnetwork) != path.Base(current.subnetwork)
		switch {
		case option.value == current.ip:
			problems.Addf(field, "%s is the address that `static` reserved, and this edit would release it. "+
				"Keep `static`; or, to manage the address yourself, first %s",
				current.ip, priorstate.FormatStateMoveCommands(i.ctx, current.resource))
		case option.value != string(Static):
		case isChanged(desired.project, current.project) || isChanged(validate.GetRegion(desired.zone), current.region):
			problems.Addf(field, "the static address %s is in region %s of project %s and cannot be moved"+advice,
				current.ip, current.region, current.project)
		case option.kind == privateKind && isSubnetChanged:
			problems.Addf(field, "the static address %s is in subnet %s and cannot be moved"+advice,
				current.ip, secrets.RedactIfSecret(i.ctx, i, path.Base(current.subnetwork)))
		}
	}
}

// reconcileUnusedAddresses handles the stored static addresses that the VM no longer specifies. A public address
// remains registered, because Google reassigns a released one. A private address is released, because it can be
// reserved again.
func (i *Instance) reconcileUnusedAddresses() error {
	if private, exists := i.stored.addresses[privateKind]; exists && !isKeyword(i.spec.PrivateAddress, Static) {
		i.warnf("privateAddress: the static address %s is released; to use it again, set privateAddress to that IP",
			private.ip)
	}
	public, exists := i.stored.addresses[publicKind]
	if !exists || isKeyword(i.spec.PublicAddress, Static) {
		return nil
	}
	i.warnf("publicAddress: the static address %s remains reserved and billed, so that `static` can reuse it; "+
		"to release it once the VM no longer uses it, run `pulumi destroy --target %s`",
		public.ip, resource.URN(public.resource.URN).Quote())
	_, err := i.registerAddress(publicKind, &compute.AddressArgs{
		Project: pulumi.String(public.project), Region: pulumi.String(public.region),
	})
	return err
}

func getPrivateIP(nics []compute.InstanceNetworkInterface) (address string) {
	for _, nic := range nics {
		address = ptr.Deref(nic.NetworkIp, "")
	}
	return address
}

func getPublicIP(nics []compute.InstanceNetworkInterface) (address string) {
	for _, nic := range nics {
		for _, access := range nic.AccessConfigs {
			address = ptr.Deref(access.NatIp, "")
		}
	}
	return address
}
