package load

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// formatObjectKey returns a key such as "Deployment shop/cart".
func formatObjectKey(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// workloadResolver finds and caches the workload of each pod. It is not safe for concurrent use.
type workloadResolver struct {
	client       kubernetes.Interface
	byPod        map[types.UID]string
	byReplicaSet map[string]string
}

func newWorkloadResolver(client kubernetes.Interface) *workloadResolver {
	return &workloadResolver{client: client, byPod: map[types.UID]string{}, byReplicaSet: map[string]string{}}
}

// resolvePod returns the key of the workload that created pod. A pod that was detached from its ReplicaSet has lost its
// owner reference and a label, but keeps its generateName, which is the ReplicaSet's name and a hyphen.
func (r *workloadResolver) resolvePod(ctx context.Context, pod *corev1.Pod) (workload string, err error) {
	if cached := r.byPod[pod.UID]; cached != "" {
		return cached, nil
	}
	workload = formatObjectKey("Pod", pod.Namespace, pod.Name)
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind != "ReplicaSet" {
		workload = formatObjectKey(owner.Kind, pod.Namespace, owner.Name)
	} else if pod.GenerateName != "" {
		var controller string
		controller, err = r.resolveReplicaSet(ctx, pod.Namespace, strings.TrimSuffix(pod.GenerateName, "-"))
		if controller != "" {
			workload = controller
		}
	}
	r.byPod[pod.UID] = workload
	return workload, err
}

// resolveReplicaSet returns the key of a ReplicaSet's controller, or of the ReplicaSet if it has none. It returns "" if
// the ReplicaSet does not exist. It queries the API server, because a ReplicaSet watch could lag behind the pod watch.
func (r *workloadResolver) resolveReplicaSet(ctx context.Context, namespace, name string) (string, error) {
	key := formatObjectKey("ReplicaSet", namespace, name)
	if cached := r.byReplicaSet[key]; cached != "" {
		return cached, nil
	}
	replicaSet, err := r.client.AppsV1().ReplicaSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("finding the workload of %s: %w", key, err)
	}
	r.byReplicaSet[key] = key
	if owner := metav1.GetControllerOf(replicaSet); owner != nil {
		r.byReplicaSet[key] = formatObjectKey(owner.Kind, namespace, owner.Name)
	}
	return r.byReplicaSet[key], nil
}
