package kubestate

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kinds of Kubernetes' own workloads.
const (
	KindPod         = "Pod"
	KindDeployment  = "Deployment"
	KindReplicaSet  = "ReplicaSet"
	KindStatefulSet = "StatefulSet"
	KindDaemonSet   = "DaemonSet"
	KindJob         = "Job"
	KindCronJob     = "CronJob"
)

// Workload identifies the controller of some pods, or a pod that has none.
type Workload struct{ Namespace, Kind, Name string }

// NewWorkload identifies object, which is of the given kind.
func NewWorkload(object metav1.Object, kind string) Workload {
	return Workload{object.GetNamespace(), kind, object.GetName()}
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// GetOwner returns the controller of object, or else object itself, which is of the given kind.
func GetOwner(object metav1.Object, kind string) Workload {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return Workload{object.GetNamespace(), owner.Kind, owner.Name}
	}
	return NewWorkload(object, kind)
}

// GetPodOwner is GetOwner for a pod that may be detached.
func GetPodOwner(pod *corev1.Pod) Workload {
	switch detachment, detached := GetDetachment(pod); {
	case detached && detachment.Deployment != "":
		return Workload{pod.Namespace, KindDeployment, detachment.Deployment}
	case detached:
		return Workload{pod.Namespace, KindReplicaSet, detachment.ReplicaSet}
	}
	return GetOwner(pod, KindPod)
}

// listOwnerKeys indexes a detached pod under its ReplicaSet too. ListWorkloadPods reads the keys one after another, and
// would miss a pod that changed its key in between.
func listOwnerKeys(pod *corev1.Pod) []string {
	keys := []string{GetPodOwner(pod).String()}
	if detachment, detached := GetDetachment(pod); detached && detachment.Deployment != "" {
		keys = append(keys, Workload{pod.Namespace, KindReplicaSet, detachment.ReplicaSet}.String())
	}
	return keys
}

// GetWorkload returns pod's workload. It resolves a ReplicaSet to its Deployment, whose limits cover all ReplicaSets.
func (c *Cache) GetWorkload(pod *corev1.Pod) Workload {
	owner := GetPodOwner(pod)
	if owner.Kind == KindReplicaSet {
		if set, ok := c.ReplicaSets.Get(owner.Namespace, owner.Name); ok {
			if parent := GetOwner(set, KindReplicaSet); parent.Kind == KindDeployment {
				return parent
			}
		}
	}
	return owner
}

// ListWorkloadPods returns workload's pods from the highest ordinal down, which is the order of a StatefulSet's
// updates.
func (c *Cache) ListWorkloadPods(workload Workload) []*corev1.Pod {
	pods := c.Pods.ListIndexed(byOwner, workload.String())
	if workload.Kind == KindDeployment {
		for _, set := range c.ReplicaSets.ListIndexed(byOwner, workload.String()) {
			pods = append(pods, c.Pods.ListIndexed(byOwner, NewWorkload(set, KindReplicaSet).String())...)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(len(b.Name)-len(a.Name), cmp.Compare(b.Name, a.Name))
	})
	return slices.CompactFunc(pods, func(a, b *corev1.Pod) bool { return a.UID == b.UID })
}

// GetReplicaSet returns the ReplicaSet that controls pod, or from which it was detached.
func (c *Cache) GetReplicaSet(pod *corev1.Pod) (*appsv1.ReplicaSet, bool) {
	owner := GetOwner(pod, KindPod)
	if detachment, detached := GetDetachment(pod); detached {
		owner.Kind, owner.Name = KindReplicaSet, detachment.ReplicaSet
	}
	if owner.Kind != KindReplicaSet {
		return nil, false
	}
	return c.ReplicaSets.Get(pod.Namespace, owner.Name)
}

// HashRevision returns a digest of the revisions and images of workload's pods, or "" if it has none. A rollout changes
// it. The journal stores it, so the digest of the same pods must never change.
func (c *Cache) HashRevision(workload Workload) string {
	var revisions []string
	for _, pod := range c.ListWorkloadPods(workload) {
		detachment, _ := GetDetachment(pod)
		parts := []string{
			detachment.Value + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + pod.Labels[appsv1.StatefulSetRevisionLabel],
		}
		for _, container := range pod.Spec.Containers {
			parts = append(parts, container.Image)
		}
		revisions = append(revisions, strings.Join(parts, " "))
	}
	if len(revisions) == 0 {
		return ""
	}
	slices.Sort(revisions)
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, slices.Compact(revisions))))
}
