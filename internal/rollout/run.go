package rollout

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/reconciler"
	"github.com/poolshift/poolshift/internal/scheduling"
)

// Run is what the steps of one cluster share during one run. Close releases it.
type Run struct {
	session *reconciler.Session
	ledger  *capacity.Ledger
	// dependencyMutex is held while the old pools that another pool comes after are deleted.
	dependencyMutex *semaphore.Weighted

	mu sync.Mutex
	// earlyResults holds the result of each drain that ran ahead of its pool's delete.
	earlyResults map[string]error
	// plannedPools holds, by name, the pools that a preview would create and that replace no other.
	plannedPools map[string]*container.NodePool
	// nodeChanges holds the changes that this run makes to pools' labels and taints.
	nodeChanges map[string]scheduling.NodeChange
}

// NewRun returns a Run, which connects to Kubernetes on first use. holder identifies it to other runs.
func NewRun(holder string) *Run {
	return &Run{
		session: reconciler.NewSession(holder), ledger: capacity.NewLedger(), dependencyMutex: semaphore.NewWeighted(1),
		earlyResults: map[string]error{}, plannedPools: map[string]*container.NodePool{},
		nodeChanges: map[string]scheduling.NodeChange{},
	}
}

// Close ends the run's watches and workers.
func (r *Run) Close() { r.session.Close() }

func (r *Run) setEarlyResult(pool string, result error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.earlyResults[pool] = result
}

func (r *Run) getEarlyResult(pool string) (exists bool, result error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	result, exists = r.earlyResults[pool]
	return exists, result
}

func (r *Run) addPlannedPool(pool *container.NodePool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plannedPools[pool.Name] = pool
}

func (r *Run) listPlannedPools() []*container.NodePool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.plannedPools), func(a, b *container.NodePool) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// addNodeChange returns all of the run's changes so far.
func (r *Run) addNodeChange(pool string, change scheduling.NodeChange) map[string]scheduling.NodeChange {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodeChanges[pool] = change
	return maps.Clone(r.nodeChanges)
}
