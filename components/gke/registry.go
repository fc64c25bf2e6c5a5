package gke

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rollout"
)

// registry holds the clusters and pools that the program has declared so far, and the deletions that its hooks have
// seen. Hooks build a rollout.Intent from it.
type registry struct {
	ctx         *pulumi.Context
	deleteHooks deleteHooks

	mu       sync.Mutex
	pools    []*NodePool
	clusters map[gcp.ClusterPath]*clusterState
	// clients is keyed by provider reference, so that all hooks share each provider's access tokens.
	clients map[string]*gcp.Client
	// deletedMarkers holds, by pool name, the drain settings of the ready markers that this update has deleted. The
	// settings are nil for a marker in format 1.
	deletedMarkers map[string]*plan.Settings
	// deletedPools holds the pools whose delete hook has run in this update.
	deletedPools map[generation.Ref]bool
}

type clusterState struct {
	run *rollout.Run
	// intent lacks the fields that buildIntent sets: the pools, and those that are the same for every cluster.
	intent rollout.Intent
	// provider is the provider of the cluster's most recent rollout step.
	provider *engine.Provider
}

// RegisterHooks lets the engine delete pools and clusters that have been removed from the program. The constructors
// call it; a program must call it only if it may remove its last pool or cluster.
func RegisterHooks(ctx *pulumi.Context) error {
	_, err := getRegistry(ctx)
	return err
}

// getRegistry returns the program's registry. The first call creates it and registers the delete hooks.
func getRegistry(ctx *pulumi.Context) (*registry, error) {
	return engine.GetSingleton(ctx, func() (*registry, error) {
		r := &registry{
			ctx: ctx, clusters: map[gcp.ClusterPath]*clusterState{}, clients: map[string]*gcp.Client{},
			deletedMarkers: map[string]*plan.Settings{}, deletedPools: map[generation.Ref]bool{},
		}
		engine.RegisterCleanup(ctx, r.closeRuns)
		return r, r.registerDeleteHooks()
	})
}

func (r *registry) closeRuns() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cluster := range r.clusters {
		cluster.run.Close()
	}
}

// runWithLock calls action with r.mu held.
func (r *registry) runWithLock(action func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	action()
}

// getClusterState returns the state for path, and creates it if necessary. The caller must hold r.mu.
func (r *registry) getClusterState(path gcp.ClusterPath) *clusterState {
	if r.clusters[path] == nil {
		leaseHolder := fmt.Sprintf("%s/%s/%s", r.ctx.Project(), r.ctx.Stack(), rand.Text()[:8])
		r.clusters[path] = &clusterState{run: rollout.NewRun(leaseHolder)}
	}
	return r.clusters[path]
}

// declareCluster records that the program has a Cluster component for the cluster at path. beforePoolChange may be
// nil.
func (r *registry) declareCluster(
	path, version string, enablesDNSEndpoint bool, beforePoolChange func(ctx context.Context, path string) error,
) {
	r.mu.Lock()
	defer r.mu.Unlock()
	intent := &r.getClusterState(gcp.ClusterPath(path)).intent
	intent.Declared = true
	intent.CanEnableDNS = intent.CanEnableDNS || enablesDNSEndpoint
	intent.Version = cmp.Or(version, intent.Version)
	if beforePoolChange != nil {
		intent.Approve = func(ctx context.Context) error { return beforePoolChange(ctx, path) }
	}
}

// buildIntent describes what this update does to the cluster at path. The caller must hold r.mu.
func (r *registry) buildIntent(path gcp.ClusterPath) rollout.Intent {
	intent := r.getClusterState(path).intent
	intent.Preview = r.ctx.DryRun()
	// The program cannot distinguish a refresh from a destroy, but a refresh calls no hook.
	intent.Destroy = slices.ContainsFunc(r.pools, func(pool *NodePool) bool {
		return pool.rotation.CurrentStatus().StateUnavailable
	})
	for _, pool := range r.pools {
		poolIntent, isInCluster := pool.buildIntent(path), pool.clusterPath() == path
		if intent.Destroy {
			_, isMarkerDeleted := r.deletedMarkers[poolIntent.Name]
			poolIntent.HasReadyMarker = pool.hasReadyMarker.Load() && !isMarkerDeleted
		}
		if isInCluster || len(poolIntent.ListPredecessors()) > 0 {
			intent.Pools = append(intent.Pools, poolIntent)
			intent.Declared = intent.Declared || isInCluster
		}
	}
	return intent
}

// newRolloutStep translates a Pulumi step into a rollout.Step that calls Google with the credentials of provider.
func (r *registry) newRolloutStep(
	ctx context.Context, path gcp.ClusterPath, provider engine.Provider, step engine.Step,
) (rollout.Step, error) {
	client := gcpprovider.NewHookClient(provider)
	r.mu.Lock()
	defer r.mu.Unlock()
	client = cmp.Or(r.clients[provider.Reference], client)
	cluster := r.getClusterState(path)
	r.clients[provider.Reference], cluster.provider = client, &provider
	api, err := client.NewGKEClient(ctx, path)
	if err != nil {
		return rollout.Step{}, err
	}
	api.Statusf = step.Statusf
	return rollout.Step{
		Run: cluster.run, Intent: r.buildIntent(path), Cloud: rollout.GoogleCloud{GKEClient: api}, Log: step,
	}, nil
}

// findProvider returns the provider of any pool in the cluster at path, for a hook on a resource that has no Google
// provider. It returns nil if there is no such pool.
func (r *registry) findProvider(path gcp.ClusterPath) *engine.Provider {
	var lastUsed *engine.Provider
	var pools []*NodePool
	r.runWithLock(func() { lastUsed, pools = r.getClusterState(path).provider, slices.Clone(r.pools) })
	if lastUsed != nil {
		return lastUsed
	}
	for _, pool := range pools {
		if pool.clusterPath() != path || !pool.isRegistered.Load() {
			continue
		}
		if provider, err := engine.GetResourceProvider(r.ctx, pool.Resource); err == nil {
			return &provider
		}
	}
	return nil
}
