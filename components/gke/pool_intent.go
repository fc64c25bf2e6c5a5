package gke

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rotationstate"
)

// clusterPath is the path of the pool's cluster. It is empty while that is unknown in a preview.
func (p *NodePool) clusterPath() gcp.ClusterPath {
	return gcp.ClusterPath(p.rotation.CurrentStatus().Scope)
}

// getDisplayName returns the name in status, or a placeholder while that is unknown in a preview.
func (p *NodePool) getDisplayName(status rotationstate.Status) string {
	return cmp.Or(status.Name, p.key+"-new")
}

// buildIntent describes the pool's generations in the cluster at path.
func (p *NodePool) buildIntent(path gcp.ClusterPath) rollout.Pool {
	status, scope := p.rotation.CurrentStatus(), string(path)
	intent := rollout.Pool{
		Registered:  p.isRegistered.Load(),
		Retired:     selectNamesInScope(scope, status.Retired),
		Orphaned:    selectNamesInScope(scope, status.Orphaned),
		Autoscaling: p.spec.describeAutoscaling(),
		FixedSize:   p.spec.NodeCount,
		Drain:       p.spec.Drain.toSettings(),
	}
	if status.Existing != nil && status.Existing.Scope == scope {
		intent.Stored = status.Existing.Name
	}
	if status.Scope == scope {
		intent.Name, intent.IsNew = status.Name, status.HasNewName
		if status.HasNewName {
			intent.Reason = strings.Join(status.Reasons, "; ")
		}
		for _, dependency := range p.dependencies {
			if other := dependency.rotation.CurrentStatus(); other.Scope == scope {
				intent.After = append(intent.After, dependency.getDisplayName(other))
			}
		}
		if plan := p.createPlan.Load(); plan != nil {
			intent.Replaces = plan.replaces
		}
	}
	intent.NeedsResize = p.spec.isSizedOutsideProvider() && !intent.IsNew
	stored, _ := p.getStoredPool(status.Existing) // inspectStoredPool and planCreate return the error.
	if marker := stored.readyMarker; marker != nil {
		intent.HasReadyMarker, intent.DeletedOrphans = true, marker.ClearedOrphans
		intent.HasUnfinishedShrink = marker.ShrinkCount < status.PreviousShrinkCount
		intent.NeedsResize = intent.NeedsResize && !ptr.Equal(marker.NodeCount, intent.FixedSize)
	}
	return intent
}

// selectNamesInScope returns the distinct names of the refs whose scope, a cluster path, is scope.
func selectNamesInScope(scope string, refs []generation.Ref) []string {
	var names []string
	for _, ref := range refs {
		if ref.Scope == scope && !slices.Contains(names, ref.Name) {
			names = append(names, ref.Name)
		}
	}
	return names
}
