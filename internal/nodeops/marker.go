package nodeops

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// Mark is a reversible change to a node.
type Mark struct {
	// annotation says that Poolshift made the change.
	annotation            string
	isPresent             func(*corev1.Node) bool
	applyPatch, undoPatch string
}

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

var (
	// Cordon keeps new pods off a node.
	Cordon = &Mark{
		annotation: kubestate.CordonedAnnotation,
		isPresent:  func(node *corev1.Node) bool { return node.Spec.Unschedulable },
		applyPatch: `{"metadata":{"annotations":{"poolshift.io/cordoned":"true"}},"spec":{"unschedulable":true}}`,
		undoPatch:  `{"metadata":{"annotations":{"poolshift.io/cordoned":null}},"spec":{"unschedulable":null}}`,
	}
	// ScaleDownProtection keeps the autoscaler from removing a node that has no pods yet.
	ScaleDownProtection = &Mark{
		annotation: "poolshift.io/pinned",
		isPresent:  func(node *corev1.Node) bool { return node.Annotations[scaleDownDisabled] == "true" },
		applyPatch: `{"metadata":{"annotations":{"poolshift.io/pinned":"true","` + scaleDownDisabled + `":"true"}}}`,
		undoPatch:  `{"metadata":{"annotations":{"poolshift.io/pinned":null,"` + scaleDownDisabled + `":null}}}`,
	}
)

// PoolMark is a Mark on all nodes of a pool.
type PoolMark struct {
	Mark *Mark
	Pool string
}

// Marker applies and removes Marks. Concurrent drains share one, which counts the references to each PoolMark.
type Marker struct {
	patcher *patcher
	cache   *kubestate.Cache
	// The patcher's lock guards refCounts and hiddenLabels, which holds the labels that this run has removed, by node.
	refCounts    map[PoolMark]int
	hiddenLabels map[string]map[string]string
	// cordonedPools is read by the node watch, which must not wait for the patcher's lock.
	cordonedPools sync.Map

	// lifetime ends at Close, which then waits for running.
	lifetime context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// NewMarker returns a Marker for a cache that has not been started.
func NewMarker(api kube.API, cache *kubestate.Cache) *Marker {
	m := &Marker{
		patcher: &patcher{api: api, mutex: semaphore.NewWeighted(1)}, cache: cache,
		refCounts: map[PoolMark]int{}, hiddenLabels: map[string]map[string]string{},
	}
	m.lifetime, m.cancel = context.WithCancel(context.Background())
	cache.Nodes.AddChangeHandler(m.cordonJoiningNode)
	return m
}

// Close waits for the Marker's background patches. Close the cache first.
func (m *Marker) Close() {
	m.cancel()
	m.running.Wait()
}

// AcquireMark applies mark to the nodes of pool, and adds a reference even if that fails. A cordon also covers nodes
// that join later.
func (m *Marker) AcquireMark(ctx context.Context, mark *Mark, pool string) error {
	defer m.patcher.lock()()
	m.refCounts[PoolMark{mark, pool}]++
	if mark == Cordon {
		if _, isCordoned := m.cordonedPools.LoadOrStore(pool, true); isCordoned {
			return nil
		}
	}
	lacksMark := func(node *corev1.Node) bool { return !mark.isPresent(node) }
	err := m.patcher.patchMatchingNodes(ctx, pool, mark.applyPatch, lacksMark)
	if err != nil && mark == Cordon {
		m.cordonedPools.Delete(pool)
	}
	return err
}

// DropReference removes one reference, and leaves mark on the nodes.
func (m *Marker) DropReference(mark *Mark, pool string) {
	defer m.patcher.lock()()
	key := PoolMark{mark, pool}
	m.refCounts[key] = max(0, m.refCounts[key]-1)
}

// ReleaseMark removes one reference, and removes mark from the nodes if that was the last.
func (m *Marker) ReleaseMark(ctx context.Context, mark *Mark, pool string) error {
	m.DropReference(mark, pool)
	return m.RemoveUnusedMark(ctx, mark, pool)
}

// UncordonPool removes the cordon from pool regardless of references, since the pool is not going to be deleted.
func (m *Marker) UncordonPool(ctx context.Context, pool string) error {
	unlock := m.patcher.lock()
	delete(m.refCounts, PoolMark{Cordon, pool})
	unlock()
	return m.RemoveUnusedMark(ctx, Cordon, pool)
}

// RemoveUnusedMark removes mark from the nodes of pool, whichever run applied it, unless this run has a reference.
func (m *Marker) RemoveUnusedMark(ctx context.Context, mark *Mark, pool string) error {
	defer m.patcher.lock()()
	if m.refCounts[PoolMark{mark, pool}] > 0 {
		return nil
	}
	if mark == Cordon {
		m.cordonedPools.Delete(pool)
	}
	return m.patcher.patchPool(ctx, pool, func(node *corev1.Node) (patches []string) {
		if hidden := kubestate.GetHiddenLabels(node); len(hidden) > 0 && mark == Cordon {
			delete(m.hiddenLabels, node.Name)
			patches = append(patches, newLabelPatch(hidden, nil))
		}
		if node.Annotations[mark.annotation] != "" {
			patches = append(patches, mark.undoPatch)
		}
		return patches
	})
}

// CordonNodes cordons the nodes in scope, which must have one pool. UncordonPool undoes that.
func (m *Marker) CordonNodes(ctx context.Context, scope kubestate.Scope) error {
	defer m.patcher.lock()()
	return m.patcher.patchMatchingNodes(ctx, scope.Pools[0], Cordon.applyPatch, func(node *corev1.Node) bool {
		return scope.Contains(node) && !Cordon.isPresent(node)
	})
}

func (m *Marker) isPoolCordoned(node *corev1.Node) bool {
	_, isCordoned := m.cordonedPools.Load(kubestate.GetPool(node))
	return isCordoned
}

// cordonJoiningNode cordons a node that a repair or a late scale-up adds to a cordoned pool.
func (m *Marker) cordonJoiningNode(node *corev1.Node) {
	if !m.isPoolCordoned(node) || node.Spec.Unschedulable {
		return
	}
	m.running.Go(func() {
		defer m.patcher.lock()()
		ctx, cancel := context.WithTimeout(m.lifetime, time.Minute)
		defer cancel()
		if current, ok := m.cache.Nodes.Get("", node.Name); ok && m.isPoolCordoned(node) && !current.Spec.Unschedulable {
			// If this fails, the drain still moves the pods that are scheduled there.
			_ = m.patcher.patchNode(ctx, node.Name, Cordon.applyPatch)
		}
	})
}

// RemoveAnnotation removes the annotation key from the nodes of pool.
func (m *Marker) RemoveAnnotation(ctx context.Context, pool, key string) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, key)
	return m.patcher.patchMatchingNodes(ctx, pool, patch, func(node *corev1.Node) bool {
		return node.Annotations[key] != ""
	})
}
