package gke

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
)

// readyMarkerKind is a stored format.
const readyMarkerKind = "receipt"

// readyMarker is the input of a Stash that is written once a pool is active, and deleted before the pool. So a pool in
// state that has no marker either failed to start, or was being deleted when an update was killed. It is a stored
// format.
type readyMarker struct {
	Pool    string          `json:"pool"`
	Cluster gcp.ClusterPath `json:"cluster,omitempty"`
	// Drain holds the settings for draining the pool after it has been removed from the program.
	Drain *plan.Settings `json:"drain,omitempty"`
	// Replaced is the value of the replaces option, whose pool has been drained.
	Replaced string `json:"replaced,omitempty"`
	// ClearedOrphans are the orphaned generations that are known not to exist.
	ClearedOrphans []string `json:"cleared,omitempty"`
	// NodeCount is the nodeCount option, if that is not an input of the provider; see isSizedOutsideProvider.
	NodeCount *int `json:"size,omitempty"`
	// ShrinkCount is the rotation record's count of shrinks, once the last shrink has finished or been rolled back.
	ShrinkCount int `json:"shrinks,omitempty"`
}

func (p *NodePool) registerReadyMarker(name string) (*pulumi.Stash, error) {
	input := outputs.ComputeAfterRegistration(p.ctx, p.Resource, func() (pulumi.Input, error) {
		p.isRegistered.Store(true)
		status := p.rotation.CurrentStatus()
		replaces, err := outputs.Await[string](p.ctx, p.spec.Replaces)
		if err != nil || status.Name == "" || !replaces.Known {
			return outputs.NewUnknown(), err
		}
		marker := readyMarker{
			Pool: status.Name, Cluster: p.clusterPath(), Drain: new(p.spec.Drain.toSettings()),
			Replaced: replaces.Value, ClearedOrphans: selectNamesInScope(status.Scope, status.Orphaned),
			ShrinkCount: status.ShrinkCount,
		}
		if p.spec.isSizedOutsideProvider() {
			marker.NodeCount = p.spec.NodeCount
		}
		return priorstate.EncodeStashInput(readyMarkerKind, marker)
	})
	parent := p.rotation.Component
	beforeWrite, err := engine.RegisterChildHook(p.ctx, beforeReadyMarkerWriteHook, parent, p.handleReadyMarkerWrite)
	if err != nil {
		return nil, err
	}
	stash, err := pulumi.NewStash(p.ctx, name+"-receipt", &pulumi.StashArgs{Input: input}, pulumi.Parent(parent),
		pulumi.DependsOn([]pulumi.Resource{p.Resource}),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
			BeforeCreate: beforeWrite, BeforeUpdate: beforeWrite, BeforeDelete: p.registry.deleteHooks.readyMarker,
		}))
	if err != nil {
		return nil, err
	}
	stash.ID().ApplyT(func(id pulumi.ID) bool {
		p.hasReadyMarker.Store(id != "")
		return true
	})
	return stash, nil
}
