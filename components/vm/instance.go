// Package vm provides a Compute Engine VM that is rebuilt on an edit or on a schedule, instead of being modified.
package vm

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/typetokens"
	"github.com/poolshift/poolshift/internal/validate"
)

const (
	// Type is the component's type token.
	Type = "poolshift:vm:Instance"

	maxNameLength = validate.MaxInstanceNameLength
)

// InstanceArgs are the inputs of an Instance.
type InstanceArgs struct {
	Spec
	// Project defaults to the provider's project.
	Project pulumi.StringInput
	// Key is the prefix of the VM's generated names. It defaults to the resource's name.
	Key string
	// Extra sets provider fields that have no option. A change to any of them rebuilds the VM.
	Extra *compute.InstanceArgs
}

// Instance is a VM, with the addresses and data disks that persist across its rebuilds.
type Instance struct {
	pulumi.ResourceState

	// Name is the current VM's name.
	Name pulumi.StringOutput
	// PrivateAddress and PublicAddress are its IP addresses. PublicAddress is empty if the VM has none.
	PrivateAddress, PublicAddress pulumi.StringOutput
	// NextRotation is the next scheduled rotation time in RFC 3339 format; empty if the schedule is unset or off.
	NextRotation pulumi.StringOutput
	// DataDisks holds the data disks by device name.
	DataDisks map[string]*compute.Disk
	// Resource is the provider's resource.
	Resource *compute.Instance

	ctx       *pulumi.Context
	name, key string
	spec      Spec
	project   pulumi.StringInput
	prior     priorstate.ComponentState
	stored    storedState
	rotation  *rotationstate.State
	// retainedDiskIDs holds the IDs of the disks to import, by device name. checkEdits fills it.
	retainedDiskIDs map[string]string
}

// NewInstance registers an Instance.
func NewInstance(ctx *pulumi.Context, name string, args *InstanceArgs,
	opts ...pulumi.ResourceOption,
) (*Instance, error) {
	args = specs.CopyArgs(args)
	key := cmp.Or(args.Key, name)
	spec, problems := args.normalize()
	problems.AddNested("key", rotationstate.ValidateKey(key, maxNameLength))
	if spec.Subnetwork == nil {
		problems.Addf("subnetwork", "required")
	}
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("VM %q: %w", name, err)
	}
	i := &Instance{
		ctx: ctx, name: name, key: key, spec: spec,
		DataDisks: map[string]*compute.Disk{}, retainedDiskIDs: map[string]string{},
	}
	if err := ctx.RegisterComponentResource(Type, name, i, pulumi.Composite(opts...), i.prior.NewOption()); err != nil {
		return nil, err
	}
	i.project = args.validateOutputs(ctx, name).Block(gcpprovider.ResolveProject(ctx, i, args.Project))
	inputs := spec.buildProviderInputs(i.project)
	extra, err := specs.MergeExtraFields(inputs, spec.ExtraFields, args.Extra, reservedInputs...)
	if err != nil {
		return nil, fmt.Errorf("VM %q: %w", name, err)
	}
	rotatingInputs := spec.collectRotatingInputs()
	maps.Copy(rotatingInputs, extra)

	// The prior state is available once the component is registered.
	urn, err := outputs.Await[resource.URN](ctx, i.URN())
	if err != nil {
		return nil, err
	}
	if i.stored, err = decodeStoredState(i.prior.Resources()); err != nil {
		return nil, fmt.Errorf("VM %q: %w", name, err)
	}
	// Every resource waits for the gated zone, so a rejected edit changes nothing.
	editGate := gate.New(i.checkEdits)
	zone := editGate.Block(spec.Zone)
	i.rotation, err = rotationstate.RegisterRotation(ctx, name, &pulumi.ResourceState{}, rotationstate.Args{
		Key: key, MaxNameLength: maxNameLength, Inputs: rotatingInputs, Policy: rotationstate.Policy(spec.Rotation),
		Scope: pulumi.Sprintf("projects/%s/zones/%s", i.project, zone), ResourceType: typetokens.Instance,
		AncestorState: &i.prior, Parent: urn.Value,
	}, pulumi.Parent(i))
	if err != nil {
		return nil, err
	}
	if err := i.registerAttachments(inputs, zone, editGate); err != nil {
		return nil, err
	}
	if err := i.registerVM(inputs); err != nil {
		return nil, err
	}
	i.Name, i.NextRotation = i.resolveNameAfterStartup(), i.rotation.NextScheduledTime
	if err := i.rotation.RegisterActiveName(i.Name); err != nil {
		return nil, err
	}
	i.PrivateAddress = i.Resource.NetworkInterfaces.ApplyT(getPrivateIP).(pulumi.StringOutput)
	i.PublicAddress = i.Resource.NetworkInterfaces.ApplyT(getPublicIP).(pulumi.StringOutput)
	return i, ctx.RegisterResourceOutputs(i, pulumi.Map{"name": i.Name, "nextRotation": i.NextRotation})
}

// registerAttachments registers the static addresses and data disks, and adds them to inputs.
func (i *Instance) registerAttachments(inputs *compute.InstanceArgs, zone pulumi.StringOutput,
	editGate gate.Gate,
) error {
	privateIP, err := i.ensureAddress(privateKind, i.spec.PrivateAddress, zone, &compute.AddressArgs{
		AddressType: pulumi.String("INTERNAL"), Subnetwork: specs.ToOptionalInput(i.spec.Subnetwork),
	})
	if err != nil {
		return err
	}
	publicIP, err := i.ensureAddress(publicKind, i.spec.PublicAddress, zone, &compute.AddressArgs{})
	if err != nil {
		return err
	}
	inputs.NetworkInterfaces = compute.InstanceNetworkInterfaceArray{i.spec.buildNetworkInterface(privateIP, publicIP)}
	inputs.AttachedDisks, err = i.registerDisks(zone, editGate)
	return err
}

func (i *Instance) registerVM(inputs *compute.InstanceArgs) error {
	checkedName := outputs.ComputeAfterRegistration(i.ctx, i, i.computeCheckedName)
	inputs.Name = outputs.ConvertOutput[string, pulumi.StringOutput](checkedName)
	deleteOrphans, err := engine.RegisterChildHook(i.ctx, deleteOrphansHook, i.rotation.Component, i.deleteOrphanedVMs)
	if err != nil {
		return err
	}
	deleteFirst, hooks := i.spec.isDeleteFirst(), &pulumi.ResourceHookBinding{AfterCreate: deleteOrphans}
	if deleteFirst {
		hooks = &pulumi.ResourceHookBinding{BeforeCreate: deleteOrphans}
	}
	i.Resource, err = compute.NewInstance(i.ctx, i.name, inputs,
		pulumi.Parent(i.rotation.Component), pulumi.DeleteBeforeReplace(deleteFirst),
		pulumi.ReplaceOnChanges([]string{"name"}), pulumi.IgnoreChanges(frozenInputs), pulumi.ResourceHooks(hooks),
		pulumi.Timeouts(&pulumi.CustomTimeouts{Create: "1h", Update: "1h", Delete: "1h"}))
	return err
}

// infof and warnf ignore logging errors, which must not fail the update.
func (i *Instance) infof(format string, args ...any) {
	_ = i.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: i})
}

func (i *Instance) warnf(format string, args ...any) {
	_ = i.ctx.Log.Warn(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: i})
}
