package rollout

import (
	"context"
	"fmt"
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/reconciler"
)

// PlanPool sets the zones and the initial size of desired, which is p's new generation, for the capacity that its
// predecessors have now. Its InitialNodeCount must hold the pool's minimum or its fixed size. It reads only from
// Google.
func PlanPool(
	ctx context.Context, cloud capacity.Cloud, cluster *container.Cluster, p Pool, desired *container.NodePool,
) (*capacity.PlannedPool, error) {
	if len(desired.Locations) == 0 {
		desired.Locations = cluster.Locations
	}
	request := capacity.SizingRequest{FixedSize: p.FixedSize, ExtraNodes: p.Drain.ExtraNodes}
	if !p.Drain.Disabled {
		for _, name := range capacity.FilterExistingPools(cluster, p.ListPredecessors()) {
			request.Predecessors = append(request.Predecessors, capacity.FindPool(cluster.NodePools, name))
			// A predecessor that has failed or is retained is not drained.
			request.WillDrain = request.WillDrain || name == p.Replaces || slices.Contains(p.Retired, name)
		}
	}
	return capacity.SizePool(ctx, cloud, desired, request)
}

// BeforeCreate checks that p's new generation can take over, and deletes the pools that must be deleted first. planned
// describes that generation, and is nil while a preview cannot know it.
func (s Step) BeforeCreate(ctx context.Context, p Pool, planned *capacity.PlannedPool) error {
	if s.Intent.Preview && planned != nil && len(p.ListPredecessors()) == 0 {
		s.Run.addPlannedPool(planned.NodePool)
	}
	if err := s.prepareCreate(ctx, p, planned); err != nil {
		return fmt.Errorf("no pool has been created: %w", err)
	}
	return nil
}

func (s Step) prepareCreate(ctx context.Context, p Pool, planned *capacity.PlannedPool) error {
	if err := s.Intent.checkApproval(ctx); err != nil {
		return err
	}
	if err := s.finishDependencies(ctx, p); err != nil || len(p.ListPredecessors()) == 0 {
		return err
	}
	cluster, err := s.Cloud.GetCluster(ctx)
	isClusterNew := gcp.IsNotFound(err) && p.Stored == ""
	if s.Intent.Preview && (s.Intent.DeletesCluster || isClusterNew) {
		return nil // The update creates the cluster first, so there will be nothing to take over.
	} else if err != nil {
		return err
	}
	decisions := decideCreate(s.Intent, p, cluster.NodePools)
	isRejected := len(decisions) > 0 && decisions[0].Action == ActionReject
	if isRejected || !p.IsNew || p.Drain.Disabled {
		return s.applyDecisions(ctx, decisions...)
	}
	// With a single retired pool there has been no drain.
	outcomes, err := readOutcomes(ctx, s.newReconciler(), capacity.FilterExistingPools(cluster, p.Retired), 2)
	decisions = append(decisions, decideUnfinishedRotation(s.Intent, p, outcomes)...)
	if err == nil && planned != nil {
		err = s.checkSuccessor(ctx, cluster, p, *planned, len(decisions) > 0)
	}
	if err := warnIfDNSPending(s.Log, err); err != nil {
		return err
	}
	return s.applyDecisions(ctx, decisions...)
}

// finishDependencies finishes the rotations of the pools in p.After.
func (s Step) finishDependencies(ctx context.Context, p Pool) error {
	var retired []string
	for _, dependency := range s.Intent.Pools {
		if slices.Contains(p.After, dependency.Name) {
			retired = append(retired, dependency.Retired...)
		}
	}
	if len(retired) == 0 || s.Intent.DeletesCluster {
		return nil
	}
	cluster, err := s.Cloud.GetCluster(ctx)
	if err != nil {
		return err
	}
	outcomes, err := readOutcomes(ctx, s.newReconciler(), capacity.FilterExistingPools(cluster, retired), 1)
	if err := warnIfDNSPending(s.Log, err); err != nil {
		return err
	}
	// Several pools may come after the same one, which is deleted once.
	if err := s.Run.dependencyMutex.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer s.Run.dependencyMutex.Release(1)
	return s.applyDecisions(ctx, decideDependencies(s.Intent, p, cluster.NodePools, outcomes)...)
}

// readOutcomes returns how the drains of pools have ended, if there are at least minPools of them.
func readOutcomes(
	ctx context.Context, r reconciler.Reconciler, pools []string, minPools int,
) (map[string]journal.Outcome, error) {
	if len(pools) < minPools {
		return nil, nil
	}
	stored, err := r.ReadJournal(ctx)
	if err != nil {
		return nil, err
	}
	outcomes := map[string]journal.Outcome{}
	for _, pool := range pools {
		if entry := stored.Entries[pool]; entry != nil {
			outcomes[pool] = entry.Outcome
		}
	}
	return outcomes, nil
}

// checkSuccessor rejects a new generation that could not take its predecessors' pods, and logs what the drain will do.
// hasDeletions says that other pools are deleted before it is created.
func (s Step) checkSuccessor(
	ctx context.Context, gkeCluster *container.Cluster, p Pool, planned capacity.PlannedPool, hasDeletions bool,
) error {
	pool, predecessors := planned.NodePool, capacity.FilterExistingPools(gkeCluster, p.ListPredecessors())
	if len(predecessors) == 0 {
		return nil
	}
	if err := capacity.CheckVersionSkew(pool.Version, gkeCluster.CurrentMasterVersion, s.Intent.Version); err != nil {
		return err
	}
	if err := capacity.CheckZones(ctx, s.Cloud, pool); err != nil {
		return err
	}
	if p.Drain.ExtraNodes != nil && !s.Cloud.CanUpdateInstanceGroups(ctx) {
		return fmt.Errorf("drain.extraNodes: the caller needs %s, which roles/compute.instanceAdmin.v1 has",
			gcp.InstanceGroupUpdatePermission)
	}
	cluster, err := s.newReconciler().Connect(ctx)
	if err != nil {
		return err
	}
	if err := reconciler.CheckNotPaused(ctx, cluster.API, ""); err != nil {
		return err
	}
	simulator := s.newSimulator(cluster, gkeCluster)
	request := capacity.SchedulingRequest{
		Draining: kubestate.NewPoolScope(predecessors...), Successor: pool, TargetSizes: planned.TargetSizes,
	}
	result, option, err := simulator.SimulateDrain(ctx, request)
	if err != nil {
		return err
	}
	if len(result.Unschedulable) > 0 && !p.Drain.Force {
		return capacity.NewUnschedulableError(predecessors, result.Unschedulable)
	}
	planned.TargetSizes = planned.TargetSizes.RaiseTo(result.AddedNodes[0])
	if err := simulator.CheckNodeCompatibility(ctx, s.Log, request, option, p.Drain.Force); err != nil {
		return err
	}
	// What a deletion frees is not known, and with three pools neither is the first batch.
	if !hasDeletions {
		allocation := capacity.AllocationRequest{
			Pool: planned, Predecessors: predecessors, After: p.After, ExtraNodes: p.Drain.ExtraNodes,
		}
		if err := s.Run.ledger.AllocateResources(ctx, simulator, s.Log, allocation); err != nil {
			return err
		}
		if err := reconciler.CheckFirstBatch(ctx, s.Log, cluster.Observer, simulator, request, p.Drain); err != nil {
			return err
		}
	}
	survey := cluster.SurveyScope(ctx, request.Draining, p.Drain, s.Intent.Preview)
	if err := logSurvey(s.Log, predecessors, describeSuccessor(planned, p.Drain), survey, p.Drain); err != nil {
		return err
	}
	logSideEffects(s.Log, gkeCluster, p, pool, predecessors)
	return nil
}

// FollowUp does what remains once p's generation exists. If it fails, the next run calls it again.
func (s Step) FollowUp(ctx context.Context, p Pool) error {
	cluster, err := s.Cloud.GetCluster(ctx)
	if err != nil {
		return err
	}
	if err := s.applyDecisions(ctx, decideFollowUp(s.Intent, p, cluster.NodePools)...); err != nil {
		return err
	}
	// While a rotation is unfinished, its drain sets the size.
	if !p.NeedsResize || len(capacity.FilterExistingPools(cluster, p.Retired)) > 0 {
		return nil
	}
	if err := s.shrinkPool(ctx, p); err != nil || s.Intent.Preview {
		return err
	}
	return s.newReconciler().ScaleUpToFixedSize(ctx, p)
}
