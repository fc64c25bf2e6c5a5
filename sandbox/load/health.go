package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// WaitUntilHealthy waits until all pods of every Deployment, StatefulSet and DaemonSet are Ready, and
// the status of every PodDisruptionBudget counts them. If ctx ends first, the error lists the unhealthy objects.
func WaitUntilHealthy(ctx context.Context, client kubernetes.Interface) error {
	var unhealthy []string
	err := wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		current, err := listUnhealthyObjects(ctx, client)
		if err != nil {
			return false, err
		}
		unhealthy = current
		return len(unhealthy) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", strings.Join(unhealthy, ", "), err)
	}
	return nil
}

// listUnhealthyObjects describes each workload and PodDisruptionBudget that has fewer Ready pods than desired, or whose
// status is out of date.
func listUnhealthyObjects(ctx context.Context, client kubernetes.Interface) (unhealthy []string, err error) {
	apps, options := client.AppsV1(), metav1.ListOptions{}
	deployments, deploymentErr := apps.Deployments("").List(ctx, options)
	statefulSets, statefulSetErr := apps.StatefulSets("").List(ctx, options)
	daemonSets, daemonSetErr := apps.DaemonSets("").List(ctx, options)
	pdbs, pdbErr := client.PolicyV1().PodDisruptionBudgets("").List(ctx, options)
	if err := errors.Join(deploymentErr, statefulSetErr, daemonSetErr, pdbErr); err != nil {
		return nil, err
	}
	addIfUnhealthy := func(kind string, meta metav1.ObjectMeta, observedGeneration int64, ready, desired int32) {
		if observedGeneration < meta.Generation || ready < desired {
			key := formatObjectKey(kind, meta.Namespace, meta.Name)
			unhealthy = append(unhealthy, fmt.Sprintf("%s (%d of %d Ready)", key, ready, desired))
		}
	}
	for _, d := range deployments.Items {
		addIfUnhealthy("Deployment", d.ObjectMeta, d.Status.ObservedGeneration,
			d.Status.ReadyReplicas, *d.Spec.Replicas)
	}
	for _, s := range statefulSets.Items {
		addIfUnhealthy("StatefulSet", s.ObjectMeta, s.Status.ObservedGeneration,
			s.Status.ReadyReplicas, *s.Spec.Replicas)
	}
	for _, d := range daemonSets.Items {
		addIfUnhealthy("DaemonSet", d.ObjectMeta, d.Status.ObservedGeneration,
			d.Status.NumberReady, d.Status.DesiredNumberScheduled)
	}
	for _, pdb := range pdbs.Items {
		addIfUnhealthy("PodDisruptionBudget", pdb.ObjectMeta, pdb.Status.ObservedGeneration,
			pdb.Status.CurrentHealthy, pdb.Status.ExpectedPods)
	}
	return unhealthy, nil
}

// isReady reports whether pod is Ready and not terminating.
func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && hasReadyCondition(pod)
}

func hasReadyCondition(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
