package gke

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// ClusterType is the component's type token.
const ClusterType = "poolshift:gke:Cluster"

// ClusterNetwork is the network from which a cluster's nodes, pods and Services get their addresses. A change replaces
// the cluster.
type ClusterNetwork struct {
	// Network and Subnetwork are names, or full paths for a Shared VPC.
	Network, Subnetwork pulumi.StringInput
	// PodRange and ServiceRange name secondary ranges of the subnet. GKE creates the ranges if they are unset.
	PodRange, ServiceRange pulumi.StringInput
}

// ClusterArgs are the inputs of a Cluster.
type ClusterArgs struct {
	ClusterSpec
	// Project defaults to the provider's project.
	Project pulumi.StringInput
	// Network is required unless Existing is set. Private nodes need Cloud NAT in it to pull public images.
	Network ClusterNetwork
	// Pools are the node pools, by key.
	Pools map[string]PoolSpec
	// PoolExtras are the pools' NodePoolArgs.Extra, by key.
	PoolExtras map[string]*container.NodePoolArgs
	// Extra sets provider fields of the cluster that have no option.
	Extra *container.ClusterArgs
	// ReportRotations drains old pools before the program ends instead of after, so that the pools' outputs can report
	// the result. Leave it false if the program also has workloads that must be updated before the drain.
	ReportRotations bool
	// BeforePoolChange is called with the cluster's Path before any of its pools is created or deleted, in previews
	// too. An error rejects that step. It must not await an output, because the program may be waiting for the step.
	BeforePoolChange func(ctx context.Context, path string) error
}

// Cluster is a GKE cluster that the component creates or attaches to, and its node pools.
type Cluster struct {
	pulumi.ResourceState

	// Name is the cluster's name in GKE.
	Name pulumi.StringOutput
	// Path is its full name: projects/P/locations/L/clusters/C.
	Path pulumi.StringOutput
	// Kubeconfig is a secret that holds no credentials: it calls gke-gcloud-auth-plugin. Rotations do not change it.
	Kubeconfig pulumi.StringOutput
	// Endpoint is the control plane's IP address, which accepts only the authorized networks. CACertificate is the CA
	// certificate for that endpoint, in base64.
	Endpoint, CACertificate pulumi.StringOutput
	// DNSEndpoint is the host name of the IAM-authorized endpoint, whose certificate is from a public CA. It is empty
	// while that endpoint is disabled.
	DNSEndpoint pulumi.StringOutput
	// Network and Subnetwork are paths.
	Network, Subnetwork pulumi.StringOutput
	// WorkloadPool is the Workload Identity pool; empty if Workload Identity is disabled.
	WorkloadPool pulumi.StringOutput
	// Incarnation changes when the cluster is replaced, even under the same name, and at no other time.
	Incarnation pulumi.StringOutput
	// NodeServiceAccount is the email address of the account for pools that do not set one.
	NodeServiceAccount pulumi.StringOutput
	// Ref attaches further pools with NewNodePool. Deletion protection covers only those in ClusterArgs.Pools.
	Ref ClusterRef
	// Pools are the node pools, by key.
	Pools map[string]*NodePool
	// Resource is the provider's resource; nil for an existing cluster.
	Resource *container.Cluster

	isNew atomic.Bool
}

// IsNew reports whether this update has started to create the cluster. It does not block, so BeforePoolChange can call
// it.
func (c *Cluster) IsNew() bool { return c.isNew.Load() }

// clusterRegistration holds what the steps of NewCluster and the cluster's hooks share.
type clusterRegistration struct {
	ctx     *pulumi.Context
	name    string
	cluster *Cluster
	args    *ClusterArgs
	// spec is args.ClusterSpec, normalized.
	spec ClusterSpec
	urn  resource.URN
	// prior is the state of the component and its descendants, and stored is its decoded form.
	prior  priorstate.ComponentState
	stored storedCluster
}

// NewCluster registers a Cluster.
func NewCluster(ctx *pulumi.Context, name string, args *ClusterArgs, opts ...pulumi.ResourceOption) (*Cluster, error) {
	args = specs.CopyArgs(args)
	spec, err := args.normalize()
	if err != nil {
		return nil, fmt.Errorf("cluster %q: %w", name, err)
	}
	c := &Cluster{Pools: map[string]*NodePool{}}
	r := &clusterRegistration{ctx: ctx, name: name, cluster: c, args: args, spec: spec}
	if err := r.registerComponent(opts); err != nil {
		return nil, err
	}
	guard, err := newGuard(r)
	if err != nil {
		return nil, err
	}

	// The cluster, its node account and its pools all depend on gatedProject, so a rejected edit registers none of
	// them. The check must await project itself: awaiting gatedProject would deadlock.
	project := args.validateOutputs(ctx, name).Block(gcpprovider.ResolveProject(ctx, c, args.Project))
	editGate := gate.NewAfterRegistration(ctx, c, func() error { return r.validateEdit(project) })
	gatedProject := editGate.Block(project)

	account, err := r.ensureNodeAccount(gatedProject)
	if err != nil {
		return nil, err
	}
	c.NodeServiceAccount = account.ToStringOutput()
	c.Ref = ClusterRef{
		Project: gatedProject, Location: spec.Location, Name: spec.Name, NodeServiceAccount: account,
		hasWorkloadIdentity: !spec.Existing,
	}
	if !spec.Existing {
		if err := r.registerResource(); err != nil {
			return nil, fmt.Errorf("cluster %q: %w", name, err)
		}
	}
	r.declareCluster(guard.registry)

	err = rotationstate.RegisterWithSeed(ctx, name, c, &r.prior, func(seed *rotationstate.Seed) error {
		return engine.RunWithShortStackTraces(func() error { return r.registerPools(seed) })
	})
	if err != nil {
		return nil, err
	}
	if err := guard.registerStashes(name, args.ReportRotations); err != nil {
		return nil, err
	}
	componentOutputs := pulumi.Map{"name": c.Name, "nodeServiceAccount": c.NodeServiceAccount}
	if spec.Existing {
		// A stack uses this output to distinguish a cluster that was already attached from one that this update
		// attaches. It depends on Path, so that a rejected update does not store it.
		componentOutputs["existing"] = c.Path.ApplyT(func(string) bool { return true })
	}
	return c, ctx.RegisterResourceOutputs(c, componentOutputs)
}

// registerComponent registers the component, waits for its URN, and decodes its prior state.
func (r *clusterRegistration) registerComponent(opts []pulumi.ResourceOption) error {
	err := r.ctx.RegisterComponentResource(ClusterType, r.name, r.cluster, pulumi.Composite(opts...), r.prior.NewOption())
	if err != nil {
		return err
	}
	urn, err := outputs.Await[resource.URN](r.ctx, r.cluster.URN())
	if err != nil {
		return err
	}
	r.urn = urn.Value
	if r.stored, err = decodeStoredCluster(&r.prior); err != nil {
		return fmt.Errorf("cluster %q: %w", r.name, err)
	}
	return nil
}

// ensureNodeAccount returns the nodeServiceAccount option. If that is unset, it registers a NodeAccount and returns
// its email address.
func (r *clusterRegistration) ensureNodeAccount(project pulumi.StringInput) (pulumi.StringInput, error) {
	if r.spec.NodeServiceAccount != nil {
		return r.spec.NodeServiceAccount, nil
	}
	pools := slices.Collect(maps.Values(r.args.Pools))
	account, err := NewNodeAccount(r.ctx, r.name, &NodeAccountArgs{
		Project: project, RegistryAccess: *r.spec.RegistryAccess, RegistryProjects: r.spec.RegistryProjects,
		ImageStreaming: slices.ContainsFunc(pools, func(pool PoolSpec) bool { return pool.ImageStreaming }),
	}, pulumi.Parent(r.cluster))
	if err != nil {
		return nil, err
	}
	return account.Email, nil
}

// declareCluster sets the Name and Path outputs, and adds the cluster to registry once Path resolves. It makes Ref.Name
// depend on Path, so that the cluster is in registry before any hook of its pools runs.
func (r *clusterRegistration) declareCluster(registry *registry) {
	c := r.cluster
	c.Name = c.Ref.Name.ToStringOutput()
	c.Path = c.Ref.toPath().ApplyT(func(path string) (string, error) {
		version, err := outputs.Await[string](r.ctx, r.spec.Version)
		enablesDNSEndpoint := !r.spec.Existing && *r.spec.DNSEndpoint
		registry.declareCluster(path, version.Value, enablesDNSEndpoint, r.args.BeforePoolChange)
		return path, err
	}).(pulumi.StringOutput)
	c.Ref.Name = pulumi.All(c.Name, c.Path).ApplyT(func(values []any) string {
		return values[0].(string)
	}).(pulumi.StringOutput)
}

func (r *clusterRegistration) registerPools(seed *rotationstate.Seed) error {
	c := r.cluster
	parent := &parentCluster{urn: r.urn, prior: &r.prior, seed: seed}
	for _, key := range sortPoolKeys(new(validate.Problems), r.args.Pools) {
		args := &NodePoolArgs{PoolSpec: r.args.Pools[key], Cluster: c.Ref, Key: key, Extra: r.args.PoolExtras[key]}
		for _, dependency := range args.After {
			args.AfterPools = append(args.AfterPools, c.Pools[strings.TrimSpace(dependency)])
		}
		args.After = nil
		if args.Zones == nil {
			args.Zones = r.spec.Zones
		}
		var err error
		if c.Pools[key], err = newNodePool(r.ctx, r.name+"-"+key, args, parent, pulumi.Parent(c)); err != nil {
			return err
		}
	}
	return nil
}

// registerResource registers the provider's cluster resource.
func (r *clusterRegistration) registerResource() error {
	c, spec := r.cluster, r.spec
	inputs := spec.toProviderInputs(c.Ref.Project, r.args.Network, c.Ref.NodeServiceAccount, r.stored.outputs)
	if _, err := specs.MergeExtraFields(inputs, spec.ExtraFields, r.args.Extra, reservedClusterInputs...); err != nil {
		return err
	}
	setDefaultInputs(inputs, r.stored.inputs)
	ignoredInputs := slices.Clone(createOnlyInputs)
	if inputs.EnableL4IlbSubsetting == nil {
		ignoredInputs = append(ignoredInputs, "enableL4IlbSubsetting")
	}
	var err error
	if inputs.Description == nil {
		ignoredInputs = append(ignoredInputs, "description")
		if inputs.Description, err = r.registerOwnershipMarker(c.Ref.Project); err != nil {
			return err
		}
	}
	beforeCreate, beforeCreateErr := engine.RegisterChildHook(r.ctx, beforeClusterCreateHook, c, r.handleCreate)
	beforeUpdate, beforeUpdateErr := engine.RegisterChildHook(r.ctx, beforeClusterUpdateHook, c, r.handleUpdate)
	afterUpdate, afterUpdateErr := engine.RegisterChildHook(r.ctx, afterClusterUpdateHook, c, r.restoreDNSEndpoint)
	if err := cmp.Or(beforeCreateErr, beforeUpdateErr, afterUpdateErr); err != nil {
		return err
	}
	timeout := operationTimeout.String()
	opts := []pulumi.ResourceOption{
		pulumi.Parent(c), pulumi.IgnoreChanges(ignoredInputs),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
			BeforeCreate: beforeCreate, BeforeUpdate: beforeUpdate, AfterUpdate: afterUpdate,
		}),
		// The provider reports no diff when private nodes are disabled.
		pulumi.ReplacementTrigger(pulumi.Bool(*spec.PrivateNodes)), pulumi.DeleteBeforeReplace(true),
		// These outputs repeat the pools' metadata and labels, which may be secret.
		pulumi.AdditionalSecretOutputs([]string{"nodeConfig", "nodePools"}),
		pulumi.Timeouts(&pulumi.CustomTimeouts{Create: timeout, Update: timeout, Delete: timeout}),
	}
	if *spec.DeletionProtection {
		opts = append(opts, pulumi.Protect(true))
	}
	if c.Resource, err = container.NewCluster(r.ctx, r.name, inputs, opts...); err != nil {
		return err
	}
	c.Ref.Name = outputs.WithDependencies(spec.Name, c.Resource)
	return nil
}
