package kubestate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/poolshift/poolshift/internal/kube"
)

// These functions read from the API server, because a Cache may not show the caller's own writes yet.

// FetchNodes returns the nodes of pool.
func FetchNodes(ctx context.Context, api kube.API, pool string) (nodes []*corev1.Node, err error) {
	err = kube.VisitAll(ctx, api, kube.Nodes, labels.Set{GKEPoolLabel: pool}.String(), func(node *corev1.Node) {
		nodes = append(nodes, node)
	})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes of %s: %w", pool, err)
	}
	return nodes, nil
}

// FetchAnyNode returns one node of pool, or nil if it has none. pool may be any text that a user typed.
func FetchAnyNode(ctx context.Context, api kube.API, pool string) (found *corev1.Node, err error) {
	if problems := content.IsLabelValue(pool); len(problems) > 0 {
		return nil, nil
	}
	selector := labels.Set{GKEPoolLabel: pool}.String()
	err = kube.VisitAll(ctx, api, kube.Nodes, selector, func(node *corev1.Node) { found = node })
	return found, err
}

// VisitPodsIn calls visit for each pod in scope, which must have one pool.
func VisitPodsIn(ctx context.Context, api kube.API, scope Scope, visit func(*corev1.Pod)) error {
	pool := scope.Pools[0]
	nodes, err := FetchNodes(ctx, api, pool)
	if err != nil {
		return err
	}
	inScope := map[string]bool{}
	for _, node := range nodes {
		inScope[node.Name] = scope.Contains(node)
	}
	err = kube.VisitAll(ctx, api, kube.Pods, "", func(pod *corev1.Pod) {
		if inScope[pod.Spec.NodeName] {
			visit(pod)
		}
	})
	if err != nil {
		return fmt.Errorf("listing the pods on %s: %w", pool, err)
	}
	return nil
}
