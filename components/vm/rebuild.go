package vm

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rebuild"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// deleteOrphansHook is a hook name, and therefore a stored format.
const deleteOrphansHook = "poolshift:vm:sweep"

// computeCheckedName returns the VM's name, or an error if the update or rebuild of the VM in state is rejected.
func (i *Instance) computeCheckedName() (pulumi.Input, error) {
	status, err := i.rotation.AwaitStatus()
	if err != nil || status.Existing == nil {
		return i.rotation.Name, err
	}
	switch exclusiveResources := i.spec.listExclusiveResources(); {
	case !status.HasNewName:
		err = i.checkInPlaceUpdate()
	case len(exclusiveResources) > 0:
		err = i.checkDeleteFirstRebuild(status, exclusiveResources)
	default:
		err = engine.RequireCreateFirst(i.ctx, i.rotation.Component, typetokens.Instance,
			status.Existing.Name+" is kept, because it would be deleted before its replacement exists")
	}
	if err != nil {
		return nil, fmt.Errorf("VM %q: %w", i.name, err)
	}
	return i.rotation.Name, nil
}

// checkDeleteFirstRebuild verifies the replacement before the old VM is deleted, and warns about the downtime.
func (i *Instance) checkDeleteFirstRebuild(status rotationstate.Status, exclusiveResources []string) error {
	if err := i.checkReplacement(status.Scope); err != nil {
		return fmt.Errorf("%s is kept, because its replacement cannot be created: %w", status.Existing.Name, err)
	}
	i.warnf("%s is deleted before its replacement is created, because only one VM at a time can use %s; "+
		"no VM runs in between", status.Existing.Name, strings.Join(exclusiveResources, " and "))
	return nil
}

// checkReplacement verifies the new VM's machine type and image, unless they or zonePath are unknown in a preview.
func (i *Instance) checkReplacement(zonePath string) error {
	await := &outputs.Awaiter{Context: i.ctx}
	replacement := rebuild.Replacement{
		ZonePath:    zonePath,
		MachineType: await.Get[string](i.spec.MachineType),
		Image:       await.Get[string](i.spec.Image),
		SecureBoot:  *i.spec.SecureBoot,
	}
	if await.Err != nil || await.Unknown || zonePath == "" {
		return await.Err
	}
	client, err := gcpprovider.NewProgramClient(i.ctx, &i.ResourceState)
	if err != nil {
		return gcpprovider.IgnoreOffline(err)
	}
	return rebuild.CheckReplacement(i.ctx.Context(), client, replacement)
}

// deleteOrphanedVMs implements deleteOrphansHook.
func (i *Instance) deleteOrphanedVMs(ctx context.Context, step engine.Step) error {
	client := gcpprovider.NewHookClient(step.Provider())
	return rebuild.DeleteOrphanedVMs(ctx, client, i.rotation.CurrentStatus().Orphaned, step.Preview, step.Warnf)
}
