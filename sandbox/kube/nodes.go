package kube

import (
	"context"
	"maps"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// maxConcurrentNodeWrites limits the parallel API requests of SetNodes.
const maxConcurrentNodeWrites = 8

// Node is a simulated node.
type Node struct {
	// Object is the Node object that its kubelet registers.
	Object *corev1.Node
	Faults PodFaults
}

func (p *ControlPlane) getNode(name string) (Node, bool) {
	node, exists := (*p.nodes.Load())[name]
	return node, exists
}

// SetNodes creates, updates and deletes Node objects to match the result of listDesired. Calls are serialized, and
// listDesired runs inside the critical section. The pods of a deleted node are deleted immediately, regardless of
// their PodDisruptionBudgets.
func (p *ControlPlane) SetNodes(listDesired func() []Node) error {
	p.setNodesMu.Lock()
	defer p.setNodesMu.Unlock()
	desired := map[string]Node{}
	for _, node := range listDesired() {
		desired[node.Object.Name] = node
	}
	previous := *p.nodes.Swap(&desired)
	for _, pod := range p.Pods() {
		if name := pod.Spec.NodeName; desired[name].Faults != previous[name].Faults {
			p.kubelets.enqueuePod(pod)
		}
	}

	nodeClient := p.Client.CoreV1().Nodes()
	group, ctx := errgroup.WithContext(p.ctx)
	group.SetLimit(maxConcurrentNodeWrites)
	removed := maps.Clone(previous)
	for name, node := range desired {
		delete(removed, name)
		if before := previous[name].Object; before == nil {
			group.Go(func() error {
				_, err := nodeClient.Create(ctx, node.Object, metav1.CreateOptions{})
				return err
			})
		} else if !equality.Semantic.DeepEqual(before, node.Object) {
			group.Go(func() error { return p.updateNode(ctx, before, node.Object) })
		}
	}
	for name := range removed {
		group.Go(func() error { return ignoreNotFound(nodeClient.Delete(ctx, name, metav1.DeleteOptions{})) })
	}
	if err := group.Wait(); err != nil || len(removed) == 0 {
		return err
	}
	return p.deletePodsOnNodes(removed)
}

// updateNode replaces the labels that before set, the taints and the status. It preserves spec.unschedulable, and the
// annotations and labels that other clients have set.
func (p *ControlPlane) updateNode(ctx context.Context, before, after *corev1.Node) error {
	nodeClient := p.Client.CoreV1().Nodes()
	return ignoreNotFound(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := nodeClient.Get(ctx, after.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for key := range before.Labels {
			delete(node.Labels, key)
		}
		maps.Copy(node.Labels, after.Labels)
		node.Spec.Taints = after.Spec.Taints
		if node, err = nodeClient.Update(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
		node.Status = after.Status
		_, err = nodeClient.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	}))
}

func (p *ControlPlane) deletePodsOnNodes(nodes map[string]Node) error {
	pods, err := p.Client.CoreV1().Pods("").List(p.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range pods.Items {
		if _, found := nodes[pods.Items[i].Spec.NodeName]; found {
			_ = p.forceDeletePod(&pods.Items[i]) // The UID precondition fails if a new pod has the same name.
		}
	}
	return nil
}

// forceDeletePod deletes pod with a grace period of 0.
func (p *ControlPlane) forceDeletePod(pod *corev1.Pod) error {
	return ignoreNotFound(p.Client.CoreV1().Pods(pod.Namespace).Delete(p.ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	}))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
