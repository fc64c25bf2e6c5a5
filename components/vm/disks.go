package vm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/secrets"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

func (i *Instance) formatDiskName(device string) string {
	return gcpprovider.FormatStackScopedName(i.ctx, maxNameLength, i.name, device)
}

// checkDisks rejects edits that would replace a data disk with an empty one, or specify a disk that the VM cannot
// attach. It records the retained disks to import in i.retainedDiskIDs.
func (i *Instance) checkDisks(problems *validate.Problems, desired resolvedOptions) error {
	for _, device := range slices.Sorted(maps.Keys(i.spec.DataDisks)) {
		if disk, inState := i.stored.disks[device]; inState {
			if err := i.checkExistingDisk(problems, device, disk, desired, ""); err != nil {
				return err
			}
			continue
		}
		disk, err := i.findRetainedDisk(device, desired)
		if err != nil {
			return err
		}
		if disk == nil {
			i.checkNewDisk(problems, device)
			continue
		}
		i.retainedDiskIDs[device] = disk.Path()
		isAttachedToThisVM := strings.HasPrefix(disk.AttachedInstance, i.key+"-")
		if isAttachedToThisVM && i.prior.IsNew() {
			// A destroy has no prior state, so the VM's own disks appear to be retained. Their options are irrelevant.
			continue
		}
		if disk.AttachedInstance != "" && !isAttachedToThisVM {
			problems.Addf(validate.JoinPath("dataDisks", device), "the disk is attached to VM %s; detach it first",
				disk.AttachedInstance)
		}
		deleteAdvice := ", or discard the data with `gcloud compute disks delete " + disk.Name +
			" --zone " + disk.Zone + "`"
		if err := i.checkExistingDisk(problems, device, *disk, desired, deleteAdvice); err != nil {
			return err
		}
	}
	return nil
}

// checkExistingDisk rejects options of device that are incompatible with its current disk. extraAdvice is appended
// to each message.
func (i *Instance) checkExistingDisk(problems *validate.Problems, device string, current gcp.Disk,
	desired resolvedOptions, extraAdvice string,
) error {
	spec, field := i.spec.DataDisks[device], validate.JoinPath("dataDisks", device)
	advice := "; to keep its data, restore a snapshot under a new device name" + extraAdvice
	redact := func(value any) any { return secrets.RedactIfSecret(i.ctx, i, value) }
	if isChanged(desired.project, current.Project) {
		problems.Addf("project", "the data disk %s is in project %s and cannot be moved to project %s%s",
			device, current.Project, desired.project, advice)
	}
	if isChanged(desired.zone, current.Zone) {
		problems.Addf("zone", "the data disk %s is in zone %s and cannot be moved to zone %s%s",
			device, current.Zone, desired.zone, advice)
	}
	if spec.SizeGb < current.SizeGb {
		problems.Addf(field+".sizeGb", "the disk has %v GB and cannot shrink to %v GB%s",
			redact(current.SizeGb), redact(spec.SizeGb), advice)
	}
	if isChanged(spec.Type, current.Type) {
		problems.Addf(field+".type", "the disk cannot change type from %s to %s%s",
			redact(current.Type), redact(spec.Type), advice)
	}
	if err := gcp.ValidateDiskType(desired.machineType, current.Type); err != nil {
		problems.Addf("machineType", "the VM cannot attach the data disk %s: %v%s", device, redact(err), advice)
	}
	key, err := outputs.Await[string](i.ctx, spec.KMSKey)
	if key.Known && key.Value != current.KMSKey {
		problems.Addf(field+".kmsKey", "the disk's KMS key cannot change%s", advice)
	}
	return err
}

// checkNewDisk rejects a new disk if the same update removes one with a similar name or the same size, which indicates
// a mistyped device name.
func (i *Instance) checkNewDisk(problems *validate.Problems, device string) {
	for _, oldDevice := range slices.Sorted(maps.Keys(i.stored.disks)) {
		_, isKept := i.spec.DataDisks[oldDevice]
		hasSameSize := i.stored.disks[oldDevice].SizeGb == i.spec.DataDisks[device].SizeGb
		isSimilar := hasSameSize || validate.IsSimilarName(oldDevice, device)
		if !isKept && isSimilar {
			problems.Addf(validate.JoinPath("dataDisks", device), "this update creates an empty disk and detaches "+
				"the disk %s; if that is intended, use two updates: remove the old disk, then add the new one",
				oldDevice)
		}
	}
}

// findRetainedDisk returns the disk that was retained when the entry for device was removed, so that restoring the
// entry restores the data. It prefers a disk in desired.zone, and returns nil if no zone has one.
func (i *Instance) findRetainedDisk(device string, desired resolvedOptions) (*gcp.Disk, error) {
	if desired.project == "" || desired.zone == "" {
		return nil, nil
	}
	client, err := gcpprovider.NewProgramClient(i.ctx, &i.ResourceState)
	if err != nil {
		return nil, gcpprovider.IgnoreOffline(err)
	}
	disks, err := client.ListDisksByName(i.ctx.Context(), desired.project, i.formatDiskName(device))
	if err != nil && i.ctx.DryRun() && i.prior.IsNew() {
		return nil, nil // The first preview runs before the API is enabled. The update repeats the lookup.
	}
	if len(disks) == 0 {
		return nil, err
	}
	index := slices.IndexFunc(disks, func(disk gcp.Disk) bool { return disk.Zone == desired.zone })
	return &disks[max(0, index)], nil
}

// registerDisks registers the data disks, blocked by editGate, and returns the VM's attachedDisks input.
func (i *Instance) registerDisks(zone pulumi.StringOutput,
	editGate gate.Gate,
) (compute.InstanceAttachedDiskArray, error) {
	for _, device := range slices.Sorted(maps.Keys(i.spec.DataDisks)) {
		spec := i.spec.DataDisks[device]
		args := &compute.DiskArgs{
			Project: specs.ToOptionalInput(i.project), Zone: zone, Name: pulumi.String(i.formatDiskName(device)),
			Size: pulumi.Int(spec.SizeGb), Type: gcpprovider.ResolveDiskType(i.spec.MachineType, spec.Type),
		}
		if spec.KMSKey != nil {
			args.DiskEncryptionKey = &compute.DiskDiskEncryptionKeyArgs{KmsKeySelfLink: specs.ToOptionalInput(spec.KMSKey)}
		}
		importID := editGate.Compute[pulumi.IDOutput](func() pulumi.ID { return pulumi.ID(i.retainedDiskIDs[device]) })
		disk, err := compute.NewDisk(i.ctx, formatChildName(i.name, device), args,
			pulumi.Parent(i), pulumi.RetainOnDelete(true), pulumi.Import(importID),
			pulumi.IgnoreChanges([]string{"name", "type", "diskEncryptionKey"}))
		if err != nil {
			return nil, err
		}
		i.DataDisks[device] = disk
	}

	var attached compute.InstanceAttachedDiskArray
	for _, device := range i.listDevicesInAttachOrder() {
		attached = append(attached, compute.InstanceAttachedDiskArgs{
			Source: i.DataDisks[device].ID().ToStringOutput(), DeviceName: pulumi.String(device),
		})
	}
	return attached, nil
}

// listDevicesInAttachOrder returns the attached devices in their stored order, followed by the new ones. The provider
// stores each disk's KMS key by list index, and detaches and reattaches a disk that moves to an index with another key.
func (i *Instance) listDevicesInAttachOrder() []string {
	attached := i.stored.vm.AttachedDisks
	findIndex := func(device string) int {
		index := slices.IndexFunc(attached, func(disk attachedDisk) bool { return disk.DeviceName == device })
		if index < 0 {
			return len(attached)
		}
		return index
	}
	return slices.SortedFunc(maps.Keys(i.spec.DataDisks), func(a, b string) int {
		return cmp.Or(cmp.Compare(findIndex(a), findIndex(b)), cmp.Compare(a, b))
	})
}
