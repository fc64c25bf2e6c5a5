package fake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/poolshift/poolshift/internal/kube"
)

// Kubernetes implements kube.API for one Client.
type Kubernetes struct {
	client  *Client
	cluster *Cluster
}

// Watch implements kube.API. Each resource has a different latency, since real watches are not ordered across
// resources.
func (k Kubernetes) Watch(ctx context.Context, resource kube.Resource, target cache.TransformingStore) {
	cluster, store := k.cluster, k.cluster.store
	watch := &watcher{resource: resource, notified: make(chan struct{}, 1)}
	var items []any
	cluster.mu.Lock()
	for _, object := range store.listObjects[kube.Object](resource) {
		items = append(items, object.DeepCopyObject())
	}
	store.watchers = append(store.watchers, watch)
	cluster.mu.Unlock()
	defer cluster.applyChange(func() {
		store.watchers = slices.DeleteFunc(store.watchers, func(other *watcher) bool { return other == watch })
	})

	_ = target.Replace(items, "") // An in-memory store does not fail.
	for {
		select {
		case <-watch.notified:
		case <-ctx.Done():
			return
		}
		time.Sleep(time.Duration(len(resource)*7%40) * time.Millisecond)
		cluster.mu.Lock()
		events, remainingOutage := watch.pending, time.Until(cluster.outageEnd)
		watch.pending = nil
		cluster.mu.Unlock()
		select {
		case <-time.After(remainingOutage):
		case <-ctx.Done():
			return
		}
		for _, event := range events {
			if event.deleted {
				_ = target.Delete(event.object.DeepCopyObject())
			} else {
				_ = target.Update(event.object.DeepCopyObject())
			}
		}
	}
}

// List implements kube.API. It returns a single page, and applies options.Limit only if that is 1.
func (k Kubernetes) List(
	ctx context.Context, resource kube.Resource, options metav1.ListOptions,
) (items []runtime.Object, continueToken string, err error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, "", err
	}
	err = k.client.callKubernetes(ctx, func() error {
		for _, object := range k.cluster.store.listObjects[kube.Object](resource) {
			isPageFull := options.Limit == 1 && len(items) == 1
			if !isPageFull && selector.Matches(labels.Set(object.GetLabels())) {
				items = append(items, object)
			}
		}
		return nil
	})
	return items, "", err
}

// Get implements kube.API.
func (k Kubernetes) Get(ctx context.Context, ref kube.Ref) (object kube.Object, err error) {
	err = k.client.callKubernetes(ctx, func() (err error) {
		object, err = k.cluster.store.copyObject(ref)
		return err
	})
	return object, err
}

// Put implements kube.API.
func (k Kubernetes) Put(ctx context.Context, resource kube.Resource, object kube.Object) (kube.Object, error) {
	object = object.DeepCopyObject().(kube.Object)
	err := k.client.callKubernetes(ctx, func() error {
		err := k.cluster.store.checkResourceVersion(resource, object)
		if err == nil {
			k.cluster.store.putObject(resource, object)
		}
		return err
	})
	return object.DeepCopyObject().(kube.Object), err
}

// Patch implements kube.API.
func (k Kubernetes) Patch(ctx context.Context, ref kube.Ref, patch []byte) (patched kube.Object, err error) {
	store, invariants := k.cluster.store, k.cluster.invariants
	err = k.client.callKubernetes(ctx, func() error {
		stored, err := store.copyObject(ref)
		if err != nil {
			return err
		}
		text, _ := json.Marshal(stored) // API objects always marshal.
		if text, err = jsonpatch.MergePatch(text, patch); err != nil {
			return err
		}
		patched = reflect.New(reflect.TypeOf(stored).Elem()).Interface().(kube.Object)
		if err := errors.Join(json.Unmarshal(text, patched), store.checkResourceVersion(ref.Resource, patched)); err != nil {
			return err
		}
		store.putObject(ref.Resource, patched)
		switch object := patched.(type) {
		case *corev1.Pod:
			invariants.checkSurge(k.cluster.findApp(object.Labels[appLabel]))
		case *corev1.Node:
			invariants.trackExclusion(object)
		default:
			invariants.addViolation("%s %s was patched, and is neither a pod nor a node", ref.Resource, ref.Name)
		}
		return nil
	})
	return patched, err
}

// DryRunPatch implements kube.API. It accepts every patch.
func (k Kubernetes) DryRunPatch(ctx context.Context, _ kube.Ref, _ []byte) error {
	return k.client.callKubernetes(ctx, returnSuccess)
}

// Delete implements kube.API.
func (k Kubernetes) Delete(ctx context.Context, resource kube.Resource, object kube.Object) error {
	store := k.cluster.store
	return k.client.callKubernetes(ctx, func() error {
		if err := store.checkResourceVersion(resource, object); err != nil {
			return err
		}
		pod, isPod := object.(*corev1.Pod)
		if !isPod {
			store.deleteObject(resource, object)
			return nil
		}
		if isServing(pod) {
			k.cluster.invariants.addViolation("pod %s was deleted while it was Ready", pod.Name)
		}
		store.terminatePod(pod)
		return nil
	})
}

// Evict implements kube.API.
func (k Kubernetes) Evict(ctx context.Context, namespace, name string, uid types.UID) error {
	cluster := k.cluster
	return k.client.callKubernetes(ctx, func() error {
		stored, err := cluster.store.copyObject(kube.Ref{Resource: kube.Pods, Namespace: namespace, Name: name})
		if err != nil {
			return err
		}
		pod := stored.(*corev1.Pod)
		app := cluster.findApp(pod.Labels[appLabel])
		switch {
		case pod.UID != uid:
			cause := fmt.Errorf("its UID is %s, not %s", pod.UID, uid)
			return apierrors.NewConflict(schema.GroupResource{Resource: "pods"}, name, cause)
		case pod.DeletionTimestamp != nil:
			return nil
		case app.spec.MaxUnavailable != nil && isServing(pod) && cluster.controllers.countAllowedDisruptions(app.spec) == 0:
			denial := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 10)
			denial.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
			return denial
		}
		cluster.invariants.checkEviction(app, pod)
		cluster.store.terminatePod(pod)
		return nil
	})
}

// GetUnstructured implements kube.API. It returns only spec.replicas of the App with that name.
func (k Kubernetes) GetUnstructured(
	ctx context.Context, _, kind, _, name string,
) (controller *unstructured.Unstructured, err error) {
	err = k.client.callKubernetes(ctx, func() error {
		app := k.cluster.findApp(name)
		if app == nil || app.deleted {
			return apierrors.NewNotFound(schema.GroupResource{Resource: kind}, name)
		}
		spec := map[string]any{"replicas": int64(app.spec.Replicas)}
		controller = &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		return nil
	})
	return controller, err
}

// Close implements kube.API.
func (Kubernetes) Close() {}
