package gke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// The hooks in this file only translate Pulumi's steps for package rollout, which decides and acts.

// Hook names are stored in state, and must never change.
const (
	beforeClusterCreateHook     = "poolshift:gke:create"
	beforeClusterUpdateHook     = "poolshift:gke:update"
	afterClusterUpdateHook      = "poolshift:gke:updated"
	beforeAccessWriteHook       = "poolshift:gke:access"
	beforeDrainsWriteHook       = "poolshift:gke:finish"
	beforeGuardDeleteHook       = "poolshift:gke:teardown"
	beforePoolCreateHook        = "poolshift:gke:check"
	beforePoolUpdateHook        = "poolshift:gke:edit"
	beforePoolDeleteHook        = "poolshift:gke:handover"
	beforeReadyMarkerWriteHook  = "poolshift:gke:settle"
	beforeReadyMarkerDeleteHook = "poolshift:gke:release"
	beforeRecordDeleteHook      = "poolshift:gke:sweep"
)

// operationTimeout covers a GKE operation that first waits for another operation, and then gives pods a grace period
// of one hour.
const operationTimeout = 3 * time.Hour

// deleteHooks are registered once for the program instead of by each component, because they also run for resources
// that have been removed from the program.
type deleteHooks struct{ readyMarker, pool, record, guard []*pulumi.ResourceHook }

func (r *registry) registerDeleteHooks() (err error) {
	registerHook := func(name string, handler engine.HookFunc) []*pulumi.ResourceHook {
		hook, hookErr := engine.RegisterHook(r.ctx, name, handler)
		err = cmp.Or(err, hookErr)
		return []*pulumi.ResourceHook{hook}
	}
	r.deleteHooks = deleteHooks{
		readyMarker: registerHook(beforeReadyMarkerDeleteHook, r.handleReadyMarkerDelete),
		pool:        registerHook(beforePoolDeleteHook, r.handlePoolDelete),
		record:      registerHook(beforeRecordDeleteHook, r.handleRecordDelete),
		guard:       registerHook(beforeGuardDeleteHook, r.handleGuardDelete),
	}
	for _, flag := range format1Flags {
		registerHook(flag, func(context.Context, engine.Step) error { return nil })
	}
	return err
}

func (p *NodePool) handleCreate(ctx context.Context, step engine.Step) error {
	path, plan := p.clusterPath(), p.createPlan.Load()
	if path == "" || plan == nil {
		return nil
	}
	intent := p.buildIntent(path)
	if intent.Name != "" && !step.HasUnknowns {
		inputs, err := step.DecodeInputs[poolProperties]()
		if err != nil {
			return err
		}
		if inputs.Name != intent.Name {
			return fmt.Errorf("a transform has changed the pool's name from %s, by which Poolshift identifies the "+
				"generation; the pool has not been created. Exclude the name from the transform", intent.Name)
		}
	}
	rolloutStep, err := p.registry.newRolloutStep(ctx, path, step.Provider(), step)
	if err != nil {
		return err
	}
	return rolloutStep.BeforeCreate(ctx, intent, plan.desired)
}

func (p *NodePool) handleUpdate(ctx context.Context, step engine.Step) error {
	if step.HasUnknowns {
		return nil // The update calls the hook again, with every value known.
	}
	current, outputsErr := step.DecodeOldOutputs[poolProperties]()
	desired, inputsErr := step.DecodeInputs[poolProperties]()
	if err := errors.Join(outputsErr, inputsErr); err != nil {
		return err
	}
	rolloutStep, err := p.registry.newRolloutStep(ctx, p.clusterPath(), step.Provider(), step)
	if err != nil {
		return err
	}
	return rolloutStep.BeforeUpdate(ctx, p.buildIntent(p.clusterPath()), current.toShape(), desired.toShape())
}

// handleReadyMarkerWrite finishes the pool's pending work. If it fails, the ready marker is not written, so the next
// update calls it again.
func (p *NodePool) handleReadyMarkerWrite(ctx context.Context, step engine.Step) error {
	intent := p.buildIntent(p.clusterPath())
	isCreatePreview := intent.IsNew && step.Preview
	if intent.Name == "" || isCreatePreview || !rollout.NeedsFollowUp(intent) {
		return nil
	}
	provider, err := engine.GetResourceProvider(p.ctx, p.Resource)
	if err != nil {
		return err
	}
	rolloutStep, err := p.registry.newRolloutStep(ctx, p.clusterPath(), provider, step)
	if err != nil {
		return err
	}
	return rolloutStep.FollowUp(ctx, intent)
}

func (r *registry) handleReadyMarkerDelete(ctx context.Context, step engine.Step) error {
	stash, err := step.DecodeInputs[stashInputs[readyMarker]]()
	if err != nil || step.Options.GetProtect() {
		return err
	}
	marker := stash.Input
	r.runWithLock(func() { r.deletedMarkers[marker.Pool] = marker.Drain })
	provider := r.findProvider(marker.Cluster)
	if marker.Drain == nil || provider == nil {
		return nil // The pool's delete hook, which has a provider, writes the settings to the journal.
	}
	rolloutStep, err := r.newRolloutStep(ctx, marker.Cluster, *provider, step)
	if err != nil {
		return err
	}
	return rolloutStep.BeforeMarkerDelete(ctx, rollout.Deletion{
		Pool: marker.Pool, Retained: step.Options.GetRetainOnDelete(), Drain: marker.Drain,
	})
}

func (r *registry) handlePoolDelete(ctx context.Context, step engine.Step) error {
	path, name := gcp.SplitPoolID(step.ID)
	deletion := rollout.Deletion{
		Pool: name, Retained: step.Options.GetRetainOnDelete(), Protected: step.Options.GetProtect(),
		InOwnCluster:     slices.ContainsFunc(step.Options.GetDependsOn(), isManagedClusterURN),
		DeleteFirstCause: engine.FormatDeleteFirstCause(r.ctx, typetokens.NodePool),
	}
	r.runWithLock(func() {
		r.deletedPools[generation.Ref{Scope: string(path), Name: name}] = true
		deletion.Drain = cmp.Or(r.deletedMarkers[name], decodeFormat1Settings(step))
	})
	rolloutStep, err := r.newRolloutStep(ctx, path, step.Provider(), step)
	if err != nil {
		return err
	}
	return rolloutStep.BeforeDelete(ctx, deletion)
}

// isManagedClusterURN reports whether urn identifies a provider's cluster resource whose parent is a Cluster.
func isManagedClusterURN(urn string) bool {
	parsed, err := resource.ParseURN(urn)
	if err != nil {
		return false
	}
	types := strings.Split(string(parsed.QualifiedType()), resource.URNTypeDelimiter)
	return slices.Equal(types[max(0, len(types)-2):], []string{ClusterType, typetokens.Cluster})
}

// handleRecordDelete cleans up the generations that a failed create may have left outside Pulumi's state.
func (r *registry) handleRecordDelete(ctx context.Context, step engine.Step) error {
	unverified, orphaned, err := rotationstate.ListOrphanCandidates(step)
	if err != nil || isRetainedOrProtected(step) {
		return err
	}
	for _, ref := range slices.Concat(orphaned, unverified) {
		path, isDeleted := gcp.ClusterPath(ref.Scope), false
		r.runWithLock(func() { isDeleted = r.deletedPools[ref] || r.getClusterState(path).intent.DeletesCluster })
		if isDeleted {
			continue
		}
		provider := r.findProvider(path)
		if provider == nil {
			step.Warnf("cannot check whether a failed create left pool %s outside Pulumi's state, because the stack "+
				"has no other pool in %s; if the pool exists and is unused, delete it with gcloud", ref.Name, path)
			continue
		}
		rolloutStep, err := r.newRolloutStep(ctx, path, *provider, step)
		if err != nil {
			return err
		}
		if err := rolloutStep.CleanUpOrphan(ctx, ref.Name, slices.Contains(orphaned, ref)); err != nil {
			return err
		}
	}
	return nil
}

// handleGuardDelete records that a cluster is being deleted. The engine deletes the guard before the cluster's pools.
func (r *registry) handleGuardDelete(_ context.Context, step engine.Step) error {
	stash, err := step.DecodeInputs[stashInputs[clusterAccess]]()
	if err != nil || isRetainedOrProtected(step) {
		return err
	}
	r.runWithLock(func() { r.getClusterState(stash.Input.Cluster).intent.DeletesCluster = true })
	return nil
}

// isRetainedOrProtected reports whether the resource of a delete hook is kept after the hook.
func isRetainedOrProtected(step engine.Step) bool {
	return step.Options.GetRetainOnDelete() || step.Options.GetProtect()
}
