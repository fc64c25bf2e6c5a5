// Package gke provides a GKE cluster, and node pools that are replaced with no downtime.
package gke

import (
	"cmp"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/typetokens"
)

const (
	// NodePoolType is the component's type token.
	NodePoolType = "poolshift:gke:NodePool"
	// PoolLabel is the node label that holds the pool's key. Unlike the pool's name, it is the same after a rotation.
	PoolLabel = "poolshift.io/pool"

	maxPoolNameLength = 39
)

// ClusterRef identifies the cluster of a pool. Use Cluster.Ref, or set the fields for any other cluster.
type ClusterRef struct {
	// Project defaults to the provider's project.
	Project pulumi.StringInput
	// Location is the cluster's region or zone.
	Location pulumi.StringInput
	// Name is the cluster's name.
	Name pulumi.StringInput
	// NodeServiceAccount is the account for pools that do not set one.
	NodeServiceAccount pulumi.StringInput

	hasWorkloadIdentity bool
}

func (r ClusterRef) toPath() pulumi.StringOutput {
	return pulumi.All(r.Project, r.Location, r.Name).ApplyT(func(parts []any) string {
		return string(gcp.NewClusterPath(parts[0].(string), parts[1].(string), parts[2].(string)))
	}).(pulumi.StringOutput)
}

// NodePoolArgs are the inputs of a NodePool.
type NodePoolArgs struct {
	PoolSpec
	// Cluster is the cluster that the pool joins. None of its settings is changed.
	Cluster ClusterRef
	// Key is the prefix of the pool's names and the value of PoolLabel. It defaults to the resource's name.
	Key string
	// AfterPools replaces After, whose keys only a Cluster can resolve.
	AfterPools []*NodePool
	// Extra sets provider fields that have no option. A change to any of them rotates the pool.
	Extra *container.NodePoolArgs
}

// NodePool is a node pool that is rotated instead of having its nodes recreated: a new pool is created, and the old one
// is drained and deleted.
type NodePool struct {
	pulumi.ResourceState

	// Name is the current pool's name in GKE.
	Name pulumi.StringOutput
	// NodeSelector selects the pool's nodes, in every generation.
	NodeSelector pulumi.StringMapOutput
	// NextRotation is the next scheduled time in RFC 3339 format; empty if the schedule is unset or off.
	NextRotation pulumi.StringOutput
	// LastRotation is the report of the last rotation, and Unfinished is true if that rotation has not finished. They
	// are set only for the Pools of a Cluster with ReportRotations.
	LastRotation pulumi.MapOutput
	Unfinished   pulumi.BoolOutput
	// Resource is the provider's resource.
	Resource *container.NodePool

	ctx              *pulumi.Context
	registry         *registry
	key              string
	spec             PoolSpec
	location         pulumi.StringInput
	rotation         *rotationstate.State
	readyMarkerStash *pulumi.Stash
	// dependencies are the pools that rotate before this one: the transitive closure of AfterPools.
	dependencies []*NodePool
	storedCache  storedPoolCache
	createPlan   atomic.Pointer[createPlan]
	// isRegistered is true once the engine has finished creating or updating Resource.
	isRegistered atomic.Bool
	// hasReadyMarker is true if the ready marker is in state. A destroy needs it, because it gets no prior state.
	hasReadyMarker atomic.Bool
}

// parentCluster holds what a Cluster shares with the pools that are its children.
type parentCluster struct {
	urn   resource.URN
	prior *priorstate.ComponentState
	seed  *rotationstate.Seed
}

// NewNodePool registers a NodePool.
func NewNodePool(
	ctx *pulumi.Context, name string, args *NodePoolArgs, opts ...pulumi.ResourceOption,
) (*NodePool, error) {
	return newNodePool(ctx, name, args, nil, opts...)
}

// newNodePool registers a NodePool. parent is nil unless the pool is in ClusterArgs.Pools.
func newNodePool(
	ctx *pulumi.Context, name string, args *NodePoolArgs, parent *parentCluster, opts ...pulumi.ResourceOption,
) (*NodePool, error) {
	args = specs.CopyArgs(args)
	p := &NodePool{ctx: ctx, key: cmp.Or(args.Key, name), location: args.Cluster.Location}
	var err error
	if p.spec, err = args.normalize(p.key); err != nil {
		return nil, fmt.Errorf("node pool %q: %w", name, err)
	}
	p.dependencies = collectDependencies(args.AfterPools)
	if p.registry, err = getRegistry(ctx); err != nil {
		return nil, err
	}
	if err := ctx.RegisterComponentResource(NodePoolType, name, p, opts...); err != nil {
		return nil, err
	}
	// All of the pool's custom resources depend on the project, so invalid outputs register none of them.
	cluster := args.Cluster
	cluster.Project = args.validateOutputs(ctx, name, p.key).Block(gcpprovider.ResolveProject(ctx, p, cluster.Project))
	inputs := p.spec.toProviderInputs(p.key, cluster)
	extraValues, err := specs.MergeExtraFields(inputs, p.spec.ExtraFields, args.Extra, reservedPoolInputs...)
	if err != nil {
		return nil, fmt.Errorf("node pool %q: %w", name, err)
	}
	if err := p.registerRotation(name, cluster, extraValues, parent); err != nil {
		return nil, err
	}
	p.registry.runWithLock(func() { p.registry.pools = append(p.registry.pools, p) })
	if err := p.registerResource(name, inputs); err != nil {
		return nil, err
	}
	if err := p.rotation.RegisterActiveName(p.Resource.Name); err != nil {
		return nil, err
	}
	if p.readyMarkerStash, err = p.registerReadyMarker(name); err != nil {
		return nil, err
	}
	p.NodeSelector = pulumi.ToStringMap(map[string]string{PoolLabel: p.key}).ToStringMapOutput()
	p.Name = outputs.WithDependencies(p.Resource.Name, p.readyMarkerStash)
	p.NextRotation = p.rotation.NextScheduledTime
	return p, ctx.RegisterResourceOutputs(p, pulumi.Map{"name": p.Name, "nextRotation": p.NextRotation})
}

// registerRotation registers the rotation state, which names the pool's generations. extraValues are the extra fields
// by path, which are part of the hash.
func (p *NodePool) registerRotation(
	name string, cluster ClusterRef, extraValues map[string]any, parent *parentCluster,
) (err error) {
	hashInputs := p.spec.collectHashInputs()
	maps.Copy(hashInputs, extraValues)
	args := rotationstate.Args{
		Key: p.key, MaxNameLength: maxPoolNameLength, Inputs: hashInputs, Scope: cluster.toPath(),
		Policy: rotationstate.Policy(p.spec.Rotation), ResourceType: typetokens.NodePool, Inspect: p.inspectStoredPool,
		RecordOptions: []pulumi.ResourceOption{
			pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeDelete: p.registry.deleteHooks.record}),
		},
	}
	if parent != nil {
		args.Seed, args.AncestorState = parent.seed, parent.prior
		args.Parent = priorstate.NewChildURN(parent.urn, NodePoolType, name)
	}
	p.rotation, err = rotationstate.RegisterRotation(p.ctx, name, &pulumi.ResourceState{}, args, pulumi.Parent(p))
	return err
}

// registerResource registers the provider's node pool resource.
func (p *NodePool) registerResource(name string, inputs *container.NodePoolArgs) error {
	p.setPlannedInputs(inputs)
	beforeCreate, err := engine.RegisterChildHook(p.ctx, beforePoolCreateHook, p.rotation.Component, p.handleCreate)
	if err != nil {
		return err
	}
	beforeUpdate, err := engine.RegisterChildHook(p.ctx, beforePoolUpdateHook, p.rotation.Component, p.handleUpdate)
	if err != nil {
		return err
	}
	timeout := operationTimeout.String()
	p.Resource, err = container.NewNodePool(p.ctx, name, inputs,
		pulumi.Parent(p.rotation.Component),
		// The provider requests delete-before-replace whenever the name is set explicitly.
		pulumi.DeleteBeforeReplace(false),
		pulumi.ReplaceOnChanges([]string{"name"}),
		pulumi.IgnoreChanges(immutablePoolInputs),
		pulumi.Timeouts(&pulumi.CustomTimeouts{Create: timeout, Update: timeout, Delete: timeout}),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
			BeforeCreate: beforeCreate, BeforeUpdate: beforeUpdate, BeforeDelete: p.registry.deleteHooks.pool,
		}),
	)
	return err
}
