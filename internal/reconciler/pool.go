package reconciler

import (
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/drain/plan"
)

// Pool is one of the program's pools, with the names of its generations in one cluster.
type Pool struct {
	// Name is the generation that should serve. It is empty while a preview cannot know it, and if the pool has moved
	// to another cluster.
	Name string
	// IsNew says that this run creates that generation in this cluster.
	IsNew bool
	// Registered says that Pulumi has finished creating or updating it.
	Registered bool
	// Stored is the generation that was in Pulumi's state when the run began, if any.
	Stored string
	// Retired generations were replaced, in this run or an earlier one, and may still exist.
	Retired []string
	// Orphaned generations never became active, and may exist outside Pulumi's state.
	Orphaned []string
	// DeletedOrphans are those of Orphaned that are known not to exist.
	DeletedOrphans []string
	// HasReadyMarker says that the pool has its ready marker, which is written once it serves and deleted before it is.
	HasReadyMarker bool
	// Replaces is a pool of another owner whose load has not been taken over yet.
	Replaces string
	// Autoscaling is nil for a pool of fixed size. FixedSize is the node count per zone, if the program sets one.
	Autoscaling *container.NodePoolAutoscaling
	FixedSize   *int
	// Reason says why this run creates it.
	Reason string
	// After holds the current generations of the pools that rotate first.
	After []string
	// NeedsResize says that Poolshift must resize the pool to FixedSize, since the provider is not given that size.
	NeedsResize bool
	// HasUnfinishedShrink says that an earlier run began to shrink the pool, and did not update its ready marker.
	HasUnfinishedShrink bool
	Drain               plan.Settings
}

// ListPredecessors returns the pools whose load a new generation takes over, if they still exist.
func (p Pool) ListPredecessors() []string {
	names := slices.Concat([]string{p.Stored, p.Replaces}, p.Retired, p.Orphaned)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Pools are a program's pools in one cluster.
type Pools []Pool

// FindOwner returns the pool of which name is a generation, or nil.
func (pools Pools) FindOwner(name string) *Pool {
	for i, p := range pools {
		if p.Name == name || p.Stored == name || slices.Contains(p.Retired, name) || slices.Contains(p.Orphaned, name) {
			return &pools[i]
		}
	}
	return nil
}

// findCurrent returns the pool of which name is the generation that should serve, or nil.
func (pools Pools) findCurrent(name string) *Pool {
	if owner := pools.FindOwner(name); owner != nil && owner.Name == name {
		return owner
	}
	return nil
}
