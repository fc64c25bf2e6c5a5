package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// Detacher detaches pods from their ReplicaSets, by removing a label that only the ReplicaSet selects on. The
// ReplicaSet then creates a replacement, while Services and PDBs still count the old pod. Nothing is written to the
// Deployment.
type Detacher struct {
	api   kube.API
	cache *kubestate.Cache
}

// newDetachPatch also makes the workload an owner of pod, though not its controller. So pod is deleted with the
// workload, and Argo CD does not prune it as an orphan.
func (d Detacher) newDetachPatch(pod *corev1.Pod) ([]byte, error) {
	set, label, noSurgeReason := plan.ChooseDetachLabel(d.cache, pod)
	if noSurgeReason != "" {
		return nil, errors.New(noSurgeReason)
	}
	detachment := kubestate.Detachment{Label: label, Value: pod.Labels[label], ReplicaSet: set.Name, UID: set.UID}
	owner := metav1.OwnerReference{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: kubestate.KindReplicaSet, Name: set.Name, UID: set.UID,
	}
	if parent := metav1.GetControllerOfNoCopy(set); parent != nil && parent.Kind == kubestate.KindDeployment {
		detachment.Deployment, owner.Kind, owner.Name, owner.UID = parent.Name, parent.Kind, parent.Name, parent.UID
	}
	annotation, err := json.Marshal(detachment)
	if err != nil {
		return nil, err
	}
	return newPodPatch(pod, detachment, nil, new(string(annotation)), owner)
}

// newReattachPatch returns pod to its ReplicaSet, which then deletes a surplus pod: an unready one, if there is one. If
// the ReplicaSet no longer exists, the garbage collector deletes pod.
func newReattachPatch(pod *corev1.Pod) ([]byte, error) {
	var detachment kubestate.Detachment
	if err := json.Unmarshal([]byte(pod.Annotations[kubestate.DetachedAnnotation]), &detachment); err != nil {
		return nil, fmt.Errorf("decoding its annotation %s: %w", kubestate.DetachedAnnotation, err)
	}
	return newPodPatch(pod, detachment, &detachment.Value, nil, metav1.OwnerReference{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: kubestate.KindReplicaSet,
		Name: detachment.ReplicaSet, UID: detachment.UID, Controller: new(true), BlockOwnerDeletion: new(true),
	})
}

// newPodPatch sets label and annotation, or removes one that is nil, and replaces the workload's reference by owner.
func newPodPatch(
	pod *corev1.Pod, detachment kubestate.Detachment, label, annotation *string, owner metav1.OwnerReference,
) ([]byte, error) {
	otherOwners := slices.DeleteFunc(slices.Clone(pod.OwnerReferences), func(ref metav1.OwnerReference) bool {
		isDeployment := ref.Kind == kubestate.KindDeployment && ref.Name == detachment.Deployment
		return ref.UID == detachment.UID || isDeployment
	})
	return json.Marshal(map[string]any{"metadata": map[string]any{
		"uid":             pod.UID,
		"labels":          map[string]*string{detachment.Label: label},
		"annotations":     map[string]*string{kubestate.DetachedAnnotation: annotation},
		"ownerReferences": append(otherOwners, owner),
	}})
}

func newPodRef(pod *corev1.Pod) kube.Ref {
	return kube.Ref{Resource: kube.Pods, Namespace: pod.Namespace, Name: pod.Name}
}

// detachPod completes its request even if ctx ends, so that no pod is detached after a cleanup has listed such pods.
func (d Detacher) detachPod(ctx context.Context, pod *corev1.Pod) error {
	patch, err := d.newDetachPatch(pod)
	if err == nil {
		_, err = d.api.Patch(context.WithoutCancel(ctx), newPodRef(pod), patch)
	}
	return err
}

func (d Detacher) reattachPod(ctx context.Context, pod *corev1.Pod) error {
	patch, err := newReattachPatch(pod)
	if err == nil {
		_, err = d.api.Patch(ctx, newPodRef(pod), patch)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("reattaching pod %s/%s to its ReplicaSet: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// ReattachPool returns each detached pod on pool to its ReplicaSet, whichever run detached it.
func (d Detacher) ReattachPool(ctx context.Context, pool string) error {
	var group errgroup.Group
	group.SetLimit(workerCount)
	err := kubestate.VisitPodsIn(ctx, d.api, kubestate.NewPoolScope(pool), func(pod *corev1.Pod) {
		if needsReattach(pod) {
			group.Go(func() error {
				_, err := kube.RetryTransient(ctx, func() (struct{}, error) { return struct{}{}, d.reattachPod(ctx, pod) })
				return err
			})
		}
	})
	return errors.Join(err, group.Wait())
}

func needsReattach(pod *corev1.Pod) bool {
	return pod.Annotations[kubestate.DetachedAnnotation] != "" && pod.DeletionTimestamp == nil
}

// isDeniedByAdmission distinguishes a policy's denial of a patch from a missing permission to patch.
func isDeniedByAdmission(err error) bool {
	isRejected := apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
	return isRejected && strings.Contains(err.Error(), "denied")
}

func formatAdmissionReason(err error) string {
	return "admission control does not allow detaching its pods (" + err.Error() + ")"
}

// dryRunDetach tests whether one pod of each workload could be detached, and records a denial in its observation.
func (d Detacher) dryRunDetach(ctx context.Context, observations []plan.Observation) {
	var group errgroup.Group
	group.SetLimit(workerCount)
	for i, observed := range observations {
		pod, ok := observed.FindDrainingPod()
		if !ok || !observed.CanSurge(pod) {
			continue
		}
		group.Go(func() error {
			// Any other error predicts nothing, since the update may have more permissions than a preview.
			if patch, err := d.newDetachPatch(pod.Object); err == nil {
				if err := d.api.DryRunPatch(ctx, newPodRef(pod.Object), patch); isDeniedByAdmission(err) {
					observations[i].NoSurgeReason = formatAdmissionReason(err)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // No call returns an error.
}
