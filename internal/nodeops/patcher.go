// Package nodeops makes and undoes Poolshift's changes to nodes: cordons, scale-down protection, hidden topology
// labels and load balancer exclusion. Each change leaves an annotation, so that a later run can undo it, and so that a
// node which was already in that state is left in it.
package nodeops

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

const maxConcurrentPatches = 32

// patcher writes to nodes.
type patcher struct {
	api kube.API
	// mutex is held for a whole operation, so that a release cannot overtake a later hold. It is a semaphore because
	// it is held across retries, during which testing/synctest must see its waiters as blocked.
	mutex *semaphore.Weighted
}

// lock cannot be canceled, but the holder's own context bounds the wait.
func (p *patcher) lock() (unlock func()) {
	_ = p.mutex.Acquire(context.Background(), 1) // It fails only if the context ends.
	return func() { p.mutex.Release(1) }
}

// patchMatchingNodes applies patch to each node of pool for which needsPatch is true.
func (p *patcher) patchMatchingNodes(
	ctx context.Context, pool, patch string, needsPatch func(*corev1.Node) bool,
) error {
	return p.patchPool(ctx, pool, func(node *corev1.Node) []string {
		if needsPatch(node) {
			return []string{patch}
		}
		return nil
	})
}

// patchPool applies to each node of pool the patches that listPatches returns, in order.
func (p *patcher) patchPool(ctx context.Context, pool string, listPatches func(*corev1.Node) []string) error {
	nodes, err := kubestate.FetchNodes(ctx, p.api, pool)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrentPatches)
	for _, node := range nodes {
		patches := listPatches(node)
		group.Go(func() (err error) {
			for _, patch := range patches {
				err = cmp.Or(err, p.patchNode(ctx, node.Name, patch))
			}
			return err
		})
	}
	return group.Wait()
}

func (p *patcher) patchNode(ctx context.Context, name, patch string) error {
	_, err := kube.RetryTransient(ctx, func() (kube.Object, error) {
		return p.api.Patch(ctx, kube.Ref{Resource: kube.Nodes, Name: name}, []byte(patch))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("updating node %s: %w", name, err)
	}
	return nil
}
