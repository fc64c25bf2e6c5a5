package kube

import (
	"context"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// tryAcquireLease acquires the Lease that pod's LeaseAnnotation names, unless the current holder's pod still exists. It
// returns true if pod holds the Lease or has no such annotation. The holder identity has controller-runtime's format.
func tryAcquireLease(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) bool {
	name := pod.Annotations[LeaseAnnotation]
	if name == "" {
		return true
	}
	leases, identity := client.CoordinationV1().Leases(pod.Namespace), pod.Name+"_"+string(pod.UID)
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = leases.Create(ctx, &coordinationv1.Lease{
			Name: name,
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &identity},
		}, metav1.CreateOptions{})
	}
	if err != nil || *lease.Spec.HolderIdentity == identity {
		return err == nil
	}
	holderName, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	_, err = client.CoreV1().Pods(pod.Namespace).Get(ctx, holderName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return false
	}
	lease.Spec.HolderIdentity = &identity
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err == nil
}
