package vm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

const osLoginKey = "enable-oslogin"

// frozenInputs are the provider fields that change only with a new name: all except those that Compute Engine updates
// on a running VM. IgnoreChanges does not affect a replacement, which is created from the program's values.
var frozenInputs = slices.Concat(
	specs.ListProviderKeys[compute.InstanceArgs]("",
		"name", "labels", "metadata", "tags", "attachedDisks", "networkInterfaces"),
	[]string{"networkInterfaces[0].subnetwork", "networkInterfaces[0].networkIp", "networkInterfaces[0].nicType"},
)

// reservedInputs are provider fields that InstanceArgs.Extra must not set, even when the component leaves them unset.
var reservedInputs = []string{
	"name", "attachedDisks", "networkInterfaces", "labels", "tags", "deletionProtection", "shieldedInstanceConfig",
}

// buildProviderInputs maps a normalized spec to the provider's inputs, except the name, addresses and data disks.
func (s Spec) buildProviderInputs(project pulumi.StringInput) *compute.InstanceArgs {
	osLogin := strings.ToUpper(strconv.FormatBool(*s.OSLogin))
	args := &compute.InstanceArgs{
		Project: specs.ToOptionalInput(project), Zone: specs.ToOptionalInput(s.Zone), MachineType: s.MachineType,
		BootDisk: &compute.InstanceBootDiskArgs{
			KmsKeySelfLink: specs.ToOptionalInput(s.DiskKMSKey),
			InitializeParams: &compute.InstanceBootDiskInitializeParamsArgs{
				Image: specs.ToOptionalInput(s.Image), Size: specs.ToOptionalInt(s.DiskSizeGb),
				Type: gcpprovider.ResolveDiskType(s.MachineType, s.DiskType),
			},
		},
		MetadataStartupScript: specs.ToOptionalInput(s.StartupScript),
		Metadata:              specs.MergeDefaultEntries(s.Metadata, map[string]string{osLoginKey: osLogin}),
		Labels:                s.Labels,
		Tags:                  s.Tags,
		Scheduling:            s.buildScheduling(),
	}
	// Compute Engine rejects this block for an image without UEFI. If it is omitted, a UEFI image still gets vTPM and
	// integrity monitoring.
	if *s.SecureBoot {
		args.ShieldedInstanceConfig = &compute.InstanceShieldedInstanceConfigArgs{
			EnableSecureBoot:          pulumi.Bool(true),
			EnableVtpm:                pulumi.Bool(true),
			EnableIntegrityMonitoring: pulumi.Bool(true),
		}
	}
	if s.ServiceAccount != nil {
		args.ServiceAccount = &compute.InstanceServiceAccountArgs{
			Email: specs.ToOptionalInput(s.ServiceAccount), Scopes: s.OAuthScopesInput,
		}
	}
	if s.GPU != nil {
		args.GuestAccelerators = compute.InstanceGuestAcceleratorArray{
			compute.InstanceGuestAcceleratorArgs{Type: pulumi.String(s.GPU.Type), Count: pulumi.Int(s.GPU.Count)},
		}
	}
	return args
}

func (s Spec) buildScheduling() *compute.InstanceSchedulingArgs {
	scheduling := &compute.InstanceSchedulingArgs{
		OnHostMaintenance: s.MachineType.ToStringOutput().ApplyT(func(machineType string) string {
			if s.Spot || s.GPU != nil || gcp.HasGPUs(machineType) {
				return "TERMINATE" // These VMs do not support live migration.
			}
			return "MIGRATE"
		}).(pulumi.StringOutput),
		AutomaticRestart: pulumi.Bool(!s.Spot),
	}
	if s.Spot {
		scheduling.ProvisioningModel, scheduling.Preemptible = pulumi.String("SPOT"), pulumi.Bool(true)
		scheduling.InstanceTerminationAction = pulumi.String("STOP")
	}
	return scheduling
}

// buildNetworkInterface returns the VM's network interface. privateIP and publicIP are nil unless the address is fixed.
func (s Spec) buildNetworkInterface(privateIP, publicIP pulumi.StringInput) compute.InstanceNetworkInterfaceArgs {
	nic := compute.InstanceNetworkInterfaceArgs{
		Subnetwork: specs.ToOptionalInput(s.Subnetwork), NetworkIp: specs.ToOptionalInput(privateIP),
		NicType: s.MachineType.ToStringOutput().ApplyT(func(machineType string) *string {
			if gcp.NeedsGVNIC(machineType) {
				return new("GVNIC")
			}
			return nil
		}).(pulumi.StringPtrOutput),
	}
	if !isKeyword(s.PublicAddress, None) {
		nic.AccessConfigs = compute.InstanceNetworkInterfaceAccessConfigArray{
			compute.InstanceNetworkInterfaceAccessConfigArgs{NatIp: specs.ToOptionalInput(publicIP)},
		}
	}
	return nic
}
