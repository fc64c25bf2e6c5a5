// Package rancher provides a GKE cluster that is registered in Rancher. Google's provider manages the cluster and
// its pools. The registration has no pool configuration, so a change to a pool never updates it.
package rancher

import (
	"fmt"
	"sync/atomic"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
)

const (
	// Type is the component's type token.
	Type = "poolshift:rancher:Cluster"

	checkHook  = "poolshift:rancher:check"
	updateHook = "poolshift:rancher:update"
	agentHook  = "poolshift:rancher:agent"
)

// ClusterArgs are the inputs of a Cluster.
type ClusterArgs struct {
	Spec
	// GKE describes the cluster and its pools.
	GKE gke.ClusterArgs
}

// Cluster is a gke.Cluster and its registration in Rancher.
type Cluster struct {
	pulumi.ResourceState

	// GKE is a sibling of this component, not a child, so it has the same URN as with gke.NewCluster alone. A running
	// cluster can therefore be registered or unregistered without a Pulumi step on the cluster.
	GKE *gke.Cluster
	// ID is the cluster's ID in Rancher. It resolves once the cluster is active.
	ID pulumi.StringOutput
	// URL is the cluster's page in Rancher.
	URL pulumi.StringOutput

	ctx  *pulumi.Context
	name string
	spec Spec
	// stored is the registration in the prior state, and storedInputs are its inputs. Both are zero if there is none.
	stored       priorstate.Resource
	storedInputs registrationInputs
	// gkeForHooks is an atomic copy of GKE, because hooks may run before GKE is set.
	gkeForHooks atomic.Pointer[gke.Cluster]
}

// NewCluster registers a Cluster.
func NewCluster(ctx *pulumi.Context, name string, args *ClusterArgs, opts ...pulumi.ResourceOption) (*Cluster, error) {
	args = specs.CopyArgs(args)
	spec, err := args.normalize()
	if err != nil {
		return nil, fmt.Errorf("rancher cluster %q: %w", name, err)
	}
	c := &Cluster{ctx: ctx, name: name, spec: spec}
	var prior priorstate.ComponentState
	if err := ctx.RegisterComponentResource(Type, name, c, pulumi.Composite(opts...), prior.NewOption()); err != nil {
		return nil, err
	}
	if _, err := outputs.Await[string](ctx, c.URN()); err != nil {
		return nil, err
	}
	c.stored = prior.FindFirstByType(rancher2.ClusterToken)
	if c.storedInputs, err = c.stored.DecodeInputs[registrationInputs](); err != nil {
		return nil, err
	}
	retryTrigger, err := c.computeRetryTrigger()
	if err != nil {
		return nil, err
	}
	project := args.validateOutputs(ctx, name).Block(gcpprovider.ResolveProject(ctx, c, args.GKE.Project))
	args.GKE.Project = project
	if spec.CredentialKey != nil {
		// The credential has no project input, so it needs its own gate to wait for the checks that block the project.
		c.spec.CredentialKey = gate.New(func() error {
			_, err := outputs.Await[string](ctx, project)
			return err
		}).Block(spec.CredentialKey)
	}
	if err := c.registerGKE(args.GKE, opts); err != nil {
		return nil, err
	}
	registration, err := c.registerInRancher(args.GKE.Existing, retryTrigger)
	if err != nil {
		return nil, err
	}
	agentStash, err := c.registerAgentStash(registration)
	if err != nil {
		return nil, err
	}
	c.ID = outputs.WithDependencies(registration.ID().ToStringOutput(), agentStash)
	id, err := c.registerMembers()
	if err != nil {
		return nil, err
	}
	c.URL = id.ApplyT(func(id string) (string, error) {
		provider, err := c.getProvider()
		return getServerURL(provider) + "/dashboard/c/" + id + "/explorer", err
	}).(pulumi.StringOutput)
	return c, ctx.RegisterResourceOutputs(c, pulumi.Map{"clusterId": c.ID, "url": c.URL})
}

func (c *Cluster) registerGKE(args gke.ClusterArgs, opts []pulumi.ResourceOption) (err error) {
	if c.spec.EgressRangesInput != nil {
		args.AuthorizedNetworks = mergeRanges(args.AuthorizedNetworks, c.spec.EgressRangesInput)
	}
	if c.spec.Mode == Hosted {
		args.BeforePoolChange = c.prependPoolListCheck(args.BeforePoolChange)
	}
	c.GKE, err = gke.NewCluster(c.ctx, c.name, &args, opts...)
	c.gkeForHooks.Store(c.GKE)
	return err
}

func (c *Cluster) getProvider() (engine.Provider, error) {
	return engine.GetChildProvider(c.ctx, &c.ResourceState, "rancher2")
}

func (c *Cluster) newClient() (*apiClient, error) {
	provider, err := c.getProvider()
	if err != nil {
		return nil, err
	}
	return newClientForProvider(provider)
}

// getChildOptions returns the options that every rancher2 resource needs.
func (c *Cluster) getChildOptions() pulumi.ResourceOption {
	return pulumi.Composite(pulumi.Parent(c), pulumi.Version(c.spec.PluginVersion))
}
