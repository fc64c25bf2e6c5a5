package kubestate

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DetachedAnnotation marks a pod that is detached from its ReplicaSet, and holds its Detachment. It is not a label,
// because GKE's Dataplane V2 gives a pod a new identity when a label is added.
const DetachedAnnotation = "poolshift.io/detached"

// Detachment says how to reattach a pod. It is a stored format.
type Detachment struct {
	// Label and Value are the label that was removed.
	Label string `json:"label"`
	Value string `json:"value"`
	// ReplicaSet and UID identify the pod's former controller.
	ReplicaSet string    `json:"replicaSet"`
	UID        types.UID `json:"uid"`
	// Deployment is the ReplicaSet's controller, if that is a Deployment.
	Deployment string `json:"deployment,omitempty"`
}

// GetDetachment decodes pod's DetachedAnnotation. It ignores the annotation if pod has a controller, which is the case
// once someone has restored the label.
func GetDetachment(pod *corev1.Pod) (detachment Detachment, detached bool) {
	text := pod.Annotations[DetachedAnnotation]
	detached = text != "" && metav1.GetControllerOfNoCopy(pod) == nil && json.Unmarshal([]byte(text), &detachment) == nil
	return detachment, detached
}

// IsDetached reports whether pod is detached from its ReplicaSet.
func IsDetached(pod *corev1.Pod) bool {
	_, detached := GetDetachment(pod)
	return detached
}
