package vm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/validate"
)

// resolvedOptions holds the options that must be compatible with a VM's existing disks and addresses. A value that is
// unknown in a preview is empty.
type resolvedOptions struct {
	project, zone, machineType, subnetwork, privateAddress, publicAddress string
}

// isChanged reports whether desired is known and differs from current.
func isChanged(desired, current string) bool { return desired != "" && desired != current }

// checkEdits rejects an edit that would lose a data disk or a static address.
func (i *Instance) checkEdits() error {
	await := &outputs.Awaiter{Context: i.ctx}
	desired := resolvedOptions{
		project:     await.Get[string](i.project),
		zone:        await.Get[string](i.spec.Zone),
		machineType: await.Get[string](i.spec.MachineType),
	}
	if len(i.stored.addresses) > 0 {
		desired.subnetwork = await.Get[string](i.spec.Subnetwork)
		desired.privateAddress = await.Get[string](i.spec.PrivateAddress)
		desired.publicAddress = await.Get[string](i.spec.PublicAddress)
	}
	if await.Err != nil {
		return await.Err
	}
	var problems validate.Problems
	i.checkAddresses(&problems, desired)
	if err := i.checkDisks(&problems, desired); err != nil {
		return fmt.Errorf("VM %q: %w", i.name, err)
	}
	if err := problems.Err(); err != nil {
		return fmt.Errorf("VM %q: %w", i.name, err)
	}
	return i.reconcileUnusedAddresses()
}

// checkInPlaceUpdate checks the edits to a VM that is not rebuilt. It rejects an edit that would make the provider
// detach a disk that is still specified, and warns about other disruptive edits.
func (i *Instance) checkInPlaceUpdate() error {
	vm := i.stored.vm
	await := &outputs.Awaiter{Context: i.ctx}
	for index, device := range i.listDevicesInAttachOrder() {
		if index >= len(vm.AttachedDisks) || vm.AttachedDisks[index].DeviceName == device {
			continue
		}
		previous := vm.AttachedDisks[index]
		isAttached := slices.ContainsFunc(vm.AttachedDisks, func(d attachedDisk) bool { return d.DeviceName == device })
		if !isAttached && previous.KMSKey == "" {
			continue
		}
		if await.Get[string](i.spec.DataDisks[device].KMSKey) != previous.KMSKey {
			return fmt.Errorf("dataDisks: the provider would detach %s from the running VM, or fail to attach it, "+
				"because it moves to the list index of %s, which has a different KMS key; "+
				"set a new rotation.token with this edit to rebuild the VM", device, previous.DeviceName)
		}
	}

	for _, disk := range vm.AttachedDisks {
		if _, isKept := i.spec.DataDisks[disk.DeviceName]; !isKept {
			i.warnf("dataDisks: the data disk %s is detached from the running VM but is not deleted; "+
				"unmount it first, or unflushed writes are lost", disk.DeviceName)
		}
	}
	if current := vm.getPublicAddress(); current != "" && !isKeyword(i.spec.PublicAddress, Ephemeral) {
		desired := await.Get[string](i.spec.PublicAddress)
		if reserved, exists := i.stored.addresses[publicKind]; exists && desired == string(Static) {
			desired = reserved.ip
		}
		if isChanged(desired, current) {
			i.warnf("publicAddress: the VM loses the public address that it currently uses, and its open connections")
		}
	}
	tags, err := outputs.Await[[]string](i.ctx, i.spec.Tags)
	if tags.Known && slices.ContainsFunc(vm.Tags, func(tag string) bool { return !slices.Contains(tags.Value, tag) }) {
		i.warnf("tags: the firewall rules and routes for the removed tags no longer apply to the VM")
	}
	if current := vm.Metadata[osLoginKey]; current != "" && strings.EqualFold(current, "true") != *i.spec.OSLogin {
		i.warnf("osLogin: the current SSH keys stop working, " +
			"because a VM accepts either OS Login keys or the keys in its metadata")
	}
	return cmp.Or(await.Err, err)
}
