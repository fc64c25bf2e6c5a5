package gke

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/journal"
)

// These are stored formats.
const (
	drainsKind = "handovers"
	// reportsOutput is the guard's output that holds a rotationReport for each pool that has rotated, by key.
	reportsOutput = "rotations"
)

// rotationReport is the result of a pool's last rotation. It is a stored format.
type rotationReport struct {
	journal.Summary
	Unfinished bool `json:"unfinished"`
}

// drainRecords is the input of the rotationReporter's Stash. It is a stored format.
type drainRecords struct {
	Pools map[string]gkepolicy.DrainRecord `json:"pools"`
}

// rotationReporter runs the drains that are due in one update, and reports their results as outputs.
//
// Pulumi stores outputs before it deletes anything, so outputs cannot report a drain that runs in a delete hook.
// Instead, the input of a Stash changes whenever a drain is due, and the Stash's hook runs the drain. The pool's delete
// hook then only returns the result.
type rotationReporter struct {
	ctx   *pulumi.Context
	guard *guard
	// plans holds each pool's plan by key. planDrains fills it before the hook runs and the outputs resolve.
	plans map[string]gkepolicy.DrainPlan

	mu      sync.Mutex
	reports map[string]rotationReport
}

// registerRotationReporter registers the reporter's Stash under g, and sets each pool's LastRotation and Unfinished.
// It returns the value of reportsOutput.
func registerRotationReporter(g *guard, name string, accessStash *pulumi.Stash) (pulumi.Output, error) {
	r := &rotationReporter{
		ctx: g.ctx, guard: g, plans: map[string]gkepolicy.DrainPlan{}, reports: map[string]rotationReport{},
	}
	hook, err := engine.RegisterChildHook(r.ctx, beforeDrainsWriteHook, g, r.runDueDrains)
	if err != nil {
		return nil, err
	}
	input := outputs.ComputeAfterRegistration(r.ctx, accessStash, r.planDrains)
	stash, err := pulumi.NewStash(r.ctx, name, &pulumi.StashArgs{Input: input}, pulumi.Parent(g),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: hook, BeforeUpdate: hook}))
	if err != nil {
		return nil, err
	}
	reports := pulumi.Map{}
	for key, pool := range g.cluster.Pools {
		report := outputs.ComputeAfterRegistration(r.ctx, stash, func() (pulumi.Input, error) {
			return r.encodeReport(key)
		})
		pool.LastRotation = report.ApplyT(func(value any) map[string]any {
			fields, _ := value.(map[string]any)
			return fields
		}).(pulumi.MapOutput)
		pool.Unfinished = pool.LastRotation.ApplyT(func(fields map[string]any) (bool, error) {
			decoded, err := engine.DecodeProperties[rotationReport](fields)
			return decoded.Unfinished, err
		}).(pulumi.BoolOutput)
		reports[key] = report
	}
	return reports.ToMapOutput(), nil
}

// encodeReport returns the report of the pool with the given key, which is an empty map if the pool has never rotated.
func (r *rotationReporter) encodeReport(key string) (pulumi.Input, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.plans[key].ChangesReport && r.ctx.DryRun() {
		return outputs.NewUnknown(), nil
	}
	fields := map[string]any{}
	if report := r.reports[key]; report.Pool != "" {
		if err := engine.ConvertJSON(report, &fields); err != nil {
			return nil, err
		}
	}
	return pulumi.ToMap(fields), nil
}

// planDrains loads the stored reports, waits until every pool is registered, and returns the input of the Stash.
func (r *rotationReporter) planDrains() (pulumi.Input, error) {
	previous, stashErr := r.guard.prior.DecodeStash[drainRecords](drainsKind)
	path, pathErr := outputs.Await[string](r.ctx, r.guard.cluster.Path)
	if err := errors.Join(stashErr, r.loadReports(), pathErr); err != nil {
		return nil, err
	}
	previous = cmp.Or(previous, &drainRecords{})
	listPools := sync.OnceValues(func() ([]string, error) { return r.listPools(gcp.ClusterPath(path.Value)) })
	next := drainRecords{Pools: map[string]gkepolicy.DrainRecord{}}
	for key, pool := range r.guard.cluster.Pools {
		if _, err := outputs.Await[string](r.ctx, pool.Name); err != nil {
			return nil, err
		}
		intent := pool.buildIntent(pool.clusterPath())
		plan, err := gkepolicy.PlanDrains(gkepolicy.DrainRequest{
			Name: intent.Name, IsNew: intent.IsNew, StoredName: intent.Stored, Retired: intent.Retired,
			Previous: previous.Pools[key], WasUnfinished: r.reports[key].Unfinished,
		}, listPools)
		if err != nil {
			return nil, err
		}
		r.plans[key], next.Pools[key] = plan, plan.Record
	}
	return priorstate.EncodeStashInput(drainsKind, next)
}

func (r *rotationReporter) loadReports() error {
	storedOutputs, err := engine.ReadPreviousOutputs(r.ctx, r.guard)
	if err != nil || storedOutputs[reportsOutput] == nil {
		return err
	}
	return engine.ConvertJSON(storedOutputs[reportsOutput], &r.reports)
}

// listPools returns the names of the cluster's pools in GKE; none if the cluster does not exist.
func (r *rotationReporter) listPools(path gcp.ClusterPath) ([]string, error) {
	api, err := gcpprovider.NewProgramGKEClient(r.ctx, &r.guard.ResourceState, path)
	if err != nil {
		return nil, gcpprovider.IgnoreOffline(err)
	}
	cluster, err := api.GetCluster(r.ctx.Context())
	if gcp.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var names []string
	for _, pool := range cluster.NodePools {
		names = append(names, pool.Name)
	}
	return names, nil
}

// runDueDrains runs the drains concurrently. It returns a drain's error only if ctx was canceled. The pool's delete
// hook returns any other, so that Pulumi stores the outputs first.
func (r *rotationReporter) runDueDrains(ctx context.Context, step engine.Step) error {
	if step.Preview {
		return nil
	}
	var drains sync.WaitGroup
	var interruptErr error
	for _, key := range slices.Sorted(maps.Keys(r.plans)) {
		pool, due := r.guard.cluster.Pools[key], r.plans[key].Due
		if len(due) == 0 {
			continue
		}
		provider, err := engine.GetResourceProvider(r.ctx, pool.Resource)
		if err != nil {
			return err
		}
		rolloutStep, err := r.guard.registry.newRolloutStep(ctx, pool.clusterPath(), provider, step)
		if err != nil {
			return err
		}
		drains.Go(func() {
			summary, err := rolloutStep.DrainBeforeDeletes(ctx, pool.buildIntent(pool.clusterPath()), due)
			r.mu.Lock()
			defer r.mu.Unlock()
			if previous := r.reports[key]; summary.Pool == "" && previous.Unfinished {
				summary = previous.Summary
			}
			r.reports[key] = rotationReport{Summary: summary, Unfinished: err != nil}
			if ctx.Err() != nil {
				interruptErr = errors.Join(interruptErr, err)
			}
		})
	}
	drains.Wait()
	return interruptErr
}
