package gke

import (
	"cmp"
	"context"
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
)

const (
	guardType  = "poolshift:gke:Guard"
	accessKind = "access"
)

// clusterAccess holds the connection details of a cluster's control plane. It is a stored format.
type clusterAccess struct {
	Cluster       gcp.ClusterPath `json:"cluster"`
	Endpoint      string          `json:"endpoint"`
	CACertificate string          `json:"authority"`
	// DNSHost is set while the DNS endpoint is enabled.
	DNSHost string `json:"dnsHost,omitempty"`
	// These are set only for an existing cluster, which has no provider resource to output them.
	Network      string `json:"network,omitempty"`
	Subnetwork   string `json:"subnetwork,omitempty"`
	WorkloadPool string `json:"workloadPool,omitempty"`
}

// guard is a component with a Stash of the clusterAccess. The Stash depends on all of the cluster's pools, so the
// engine deletes it first. If it is protected, it stops a destroy before any pool is deleted; otherwise its delete hook
// records that the cluster is being deleted, so that the pools are not drained.
//
// Its create and update hook sets the DNS endpoint, for which the provider has no field. Storing the endpoint's host
// name saves later updates an API call.
type guard struct {
	pulumi.ResourceState

	ctx      *pulumi.Context
	cluster  *Cluster
	spec     ClusterSpec
	registry *registry
	// prior is the state of the whole Cluster.
	prior *priorstate.ComponentState
	// storedAccess is nil if the Stash is not in state.
	storedAccess *clusterAccess
}

func newGuard(r *clusterRegistration) (*guard, error) {
	registry, err := getRegistry(r.ctx)
	if err != nil {
		return nil, err
	}
	g := &guard{
		ctx: r.ctx, cluster: r.cluster, spec: r.spec, registry: registry, prior: &r.prior, storedAccess: r.stored.access,
	}
	return g, r.ctx.RegisterComponentResource(guardType, r.name, g, pulumi.Parent(r.cluster))
}

// registerStashes registers the guard's Stashes and sets the outputs that derive from them. Call it after the cluster's
// pools are registered.
func (g *guard) registerStashes(name string, reportRotations bool) error {
	var dependencies []pulumi.Resource
	for _, pool := range g.cluster.Pools {
		// The SDK adds a child to its component asynchronously, so a dependency on pool alone may miss these two.
		dependencies = append(dependencies, pool, pool.Resource, pool.readyMarkerStash)
	}
	opts := []pulumi.ResourceOption{pulumi.Parent(g)}
	if managed := g.cluster.Resource; managed != nil {
		beforeWrite, err := engine.RegisterChildHook(g.ctx, beforeAccessWriteHook, g, g.handleAccessWrite)
		if err != nil {
			return err
		}
		dependencies = append(dependencies, managed)
		opts = append(opts, pulumi.ReplaceWith([]pulumi.Resource{managed}),
			pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
				BeforeCreate: beforeWrite, BeforeUpdate: beforeWrite, BeforeDelete: g.registry.deleteHooks.guard,
			}))
	}
	if *g.spec.DeletionProtection {
		opts = append(opts, pulumi.Protect(true))
	}
	input := outputs.ComputeAfterRegistration(g.ctx, g, func() (pulumi.Input, error) {
		access, err := g.resolveAccess()
		if access == nil || err != nil {
			return outputs.NewUnknown(), err
		}
		return priorstate.EncodeStashInput(accessKind, access)
	})
	stash, err := pulumi.NewStash(g.ctx, name, &pulumi.StashArgs{Input: input},
		append(opts, pulumi.DependsOn(dependencies))...)
	if err != nil {
		return err
	}
	g.setClusterOutputs(stash)
	guardOutputs := pulumi.Map{}
	if reportRotations {
		if guardOutputs[reportsOutput], err = registerRotationReporter(g, name+"-handovers", stash); err != nil {
			return err
		}
	}
	return g.ctx.RegisterResourceOutputs(g, guardOutputs)
}

func (g *guard) setClusterOutputs(stash *pulumi.Stash) {
	decoded := stash.Input.ApplyT(func(input any) (any, error) {
		var access clusterAccess
		err := engine.ConvertJSON(input, &access)
		return access, err
	})
	selectField := func(getField func(clusterAccess) string) pulumi.StringOutput {
		return decoded.ApplyT(func(access any) string { return getField(access.(clusterAccess)) }).(pulumi.StringOutput)
	}
	kubeconfig := decoded.ApplyT(func(access any) (string, error) { return access.(clusterAccess).formatKubeconfig() })

	c := g.cluster
	c.Kubeconfig = pulumi.ToSecret(kubeconfig).(pulumi.StringOutput)
	c.Incarnation = stash.ID().ToStringOutput()
	c.Endpoint = selectField(func(access clusterAccess) string { return access.Endpoint })
	c.CACertificate = selectField(func(access clusterAccess) string { return access.CACertificate })
	c.DNSEndpoint = selectField(func(access clusterAccess) string { return access.DNSHost })
	if managed := c.Resource; managed != nil {
		c.Network, c.Subnetwork = managed.Network.Elem(), managed.Subnetwork
		c.WorkloadPool = managed.WorkloadIdentityConfig.WorkloadPool().Elem()
		return
	}
	c.Network = selectField(func(access clusterAccess) string { return access.Network })
	c.Subnetwork = selectField(func(access clusterAccess) string { return access.Subnetwork })
	c.WorkloadPool = selectField(func(access clusterAccess) string { return access.WorkloadPool })
}

// resolveAccess returns the value for the Stash, or nil if that is unknown. It reads the cluster from GKE only if the
// provider's outputs and the stored value are not sufficient.
func (g *guard) resolveAccess() (*clusterAccess, error) {
	await := &outputs.Awaiter{Context: g.ctx}
	access := &clusterAccess{Cluster: gcp.ClusterPath(await.Get[string](g.cluster.Path))}
	managed := g.cluster.Resource
	if managed != nil {
		access.Endpoint = await.Get[string](managed.Endpoint)
		if certificate := await.Get[*string](managed.MasterAuth.ClusterCaCertificate()); certificate != nil {
			access.CACertificate = *certificate
		}
	}
	stored := g.storedAccess
	isSameCluster := stored != nil && stored.Endpoint == access.Endpoint && stored.CACertificate == access.CACertificate
	switch {
	case await.Err != nil || await.Unknown:
		return nil, await.Err
	case managed != nil && !*g.spec.DNSEndpoint:
		return access, nil
	case managed != nil && isSameCluster && stored.DNSHost != "":
		access.DNSHost = stored.DNSHost
		return access, nil
	}
	return g.lookUpAccess(access)
}

// lookUpAccess completes access from the cluster as GKE reports it. It returns nil if the result is unknown.
func (g *guard) lookUpAccess(access *clusterAccess) (*clusterAccess, error) {
	api, err := gcpprovider.NewProgramGKEClient(g.ctx, &g.ResourceState, access.Cluster)
	if errors.Is(err, gcpprovider.ErrOffline) {
		return access, nil
	} else if err != nil {
		return nil, err
	}
	cluster, err := api.GetCluster(g.ctx.Context())
	if gcp.IsNotFound(err) && g.canClusterBeMissing() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	isManaged := g.cluster.Resource != nil
	access.Endpoint = cluster.Endpoint
	if cluster.MasterAuth != nil {
		access.CACertificate = cluster.MasterAuth.ClusterCaCertificate
	}
	if network := cluster.NetworkConfig; !isManaged && network != nil {
		access.Network, access.Subnetwork = network.Network, network.Subnetwork
		access.WorkloadPool = cmp.Or(cluster.WorkloadIdentityConfig, &gkeapi.WorkloadIdentityConfig{}).WorkloadPool
	}
	// For a managed cluster, the Stash's hook is about to enable the endpoint.
	if host, isEnabled := gcp.GetDNSEndpoint(cluster); isEnabled || isManaged {
		access.DNSHost = host
	}
	return access, nil
}

// canClusterBeMissing reports whether an earlier destroy may have deleted the cluster, or the update may still create
// it.
func (g *guard) canClusterBeMissing() bool {
	if g.storedAccess != nil && !g.ctx.DryRun() {
		return false
	}
	return g.cluster.Resource != nil || g.isDestroyOrRefresh()
}

func (g *guard) isDestroyOrRefresh() bool {
	for _, pool := range g.cluster.Pools {
		if status, _ := pool.rotation.AwaitStatus(); status.StateUnavailable {
			return true
		}
	}
	return false
}

// handleAccessWrite enables or disables the DNS endpoint, as the dnsEndpoint option specifies.
func (g *guard) handleAccessWrite(ctx context.Context, step engine.Step) error {
	if step.Preview {
		return nil
	}
	stash, err := step.DecodeInputs[stashInputs[clusterAccess]]()
	if err != nil {
		return err
	}
	provider, err := engine.GetResourceProvider(g.ctx, g.cluster.Resource)
	if err != nil {
		return err
	}
	return setDNSEndpoint(ctx, step, provider, stash.Input.Cluster, *g.spec.DNSEndpoint)
}

func setDNSEndpoint(
	ctx context.Context, step engine.Step, provider engine.Provider, cluster gcp.ClusterPath, enabled bool,
) error {
	api, err := gcpprovider.NewHookClient(provider).NewGKEClient(ctx, cluster)
	if err != nil {
		return err
	}
	api.Statusf = step.Statusf
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return api.SetDNSEndpoint(ctx, enabled)
}
