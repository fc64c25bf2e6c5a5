package fake

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

const (
	podStartDuration = 2 * time.Second
	podStopDuration  = time.Second
)

// PodFailure describes how pods fail on a pool whose nodes are Ready. The zero value means that they do not.
type PodFailure struct {
	// Reason is that of the waiting container, such as ImagePullBackOff.
	Reason string
	// After is how long pods are Ready before they fail.
	After time.Duration
	// OnlyApp, if it is set, limits the failure to the App with that name.
	OnlyApp string
}

// SetPodFailure makes pods fail on pool, which need not exist yet.
func (c *Cluster) SetPodFailure(pool string, failure PodFailure) {
	c.applyChange(func() { c.pods.failures[pool] = failure })
}

// ClearPodFailures lets pods run on every pool.
func (c *Cluster) ClearPodFailures() { c.applyChange(func() { clear(c.pods.failures) }) }

func isServing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Conditions[0].Status == corev1.ConditionTrue
}

func newPodStatus(ready bool, waitingReason string) corev1.PodStatus {
	condition := corev1.PodCondition{
		Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(),
	}
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waitingReason}}
	if ready {
		condition.Status, state.Waiting = corev1.ConditionTrue, nil
	}
	return corev1.PodStatus{
		Phase:             corev1.PodRunning,
		Conditions:        []corev1.PodCondition{condition},
		ContainerStatuses: []corev1.ContainerStatus{{State: state}},
	}
}

// podLifecycle simulates the scheduler and the kubelets.
type podLifecycle struct {
	store *objectStore
	// failures are by pool.
	failures map[string]PodFailure
}

// advancePod schedules, starts or removes pod, if that is due.
func (l podLifecycle) advancePod(pod *corev1.Pod) {
	switch {
	case pod.DeletionTimestamp != nil:
		if time.Since(pod.DeletionTimestamp.Time) >= podStopDuration {
			l.store.deleteObject(kube.Pods, pod)
		}
	case pod.Spec.NodeName == "":
		l.schedulePod(pod)
	case time.Since(pod.CreationTimestamp.Time) >= podStartDuration:
		reason, waiting := l.getFailureReason(pod), pod.Status.ContainerStatuses[0].State.Waiting
		ready, hasNewReason := reason == "", waiting != nil && waiting.Reason != reason
		if isServing(pod) != ready || hasNewReason {
			l.store.updateObject(kube.Pods, pod, func(pod *corev1.Pod) { pod.Status = newPodStatus(ready, reason) })
		}
	}
}

// getFailureReason returns "" if pod does not fail now.
func (l podLifecycle) getFailureReason(pod *corev1.Pod) string {
	failure := l.failures[l.store.getPodPool(pod)]
	isAffected := failure.OnlyApp == "" || failure.OnlyApp == pod.Labels[appLabel]
	if isAffected && time.Since(pod.CreationTimestamp.Time) >= podStartDuration+failure.After {
		return failure.Reason
	}
	return ""
}

// schedulePod binds pod to the schedulable node with the fewest pods.
func (l podLifecycle) schedulePod(pod *corev1.Pod) {
	podCounts := map[string]int{}
	for _, other := range l.store.objects[kube.Pods] {
		podCounts[other.(*corev1.Pod).Spec.NodeName]++
	}
	candidates := slices.DeleteFunc(l.store.listObjects[*corev1.Node](kube.Nodes), func(node *corev1.Node) bool {
		return node.Spec.Unschedulable || int64(podCounts[node.Name]) >= node.Status.Allocatable.Pods().Value()
	})
	if len(candidates) == 0 {
		if len(pod.Status.Conditions) == 1 {
			l.store.updateObject(kube.Pods, pod, func(pod *corev1.Pod) {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
					Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "Too many pods",
				})
			})
		}
		return
	}
	node := slices.MinFunc(candidates, func(a, b *corev1.Node) int { return podCounts[a.Name] - podCounts[b.Name] })
	l.store.updateObject(kube.Pods, pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status = node.Name, newPodStatus(false, "")
	})
}
