// Package kube is the small part of the Kubernetes API that a drain uses, behind an interface that tests can fake.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/poolshift/poolshift/internal/retry"
)

// Object is any Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Resource is a kind of object, by its name in the API.
type Resource string

// The resources in use.
const (
	Nodes              Resource = "nodes"
	Pods               Resource = "pods"
	VolumeClaims       Resource = "persistentvolumeclaims"
	Volumes            Resource = "persistentvolumes"
	ConfigMaps         Resource = "configmaps"
	Deployments        Resource = "deployments"
	ReplicaSets        Resource = "replicasets"
	StatefulSets       Resource = "statefulsets"
	PDBs               Resource = "poddisruptionbudgets"
	Leases             Resource = "leases"
	Services           Resource = "services"
	NetworkPolicies    Resource = "networkpolicies"
	Quotas             Resource = "resourcequotas"
	Events             Resource = "events"
	Namespaces         Resource = "namespaces"
	DaemonSets         Resource = "daemonsets"
	Jobs               Resource = "jobs"
	CronJobs           Resource = "cronjobs"
	MutatingWebhooks   Resource = "mutatingwebhookconfigurations"
	ValidatingWebhooks Resource = "validatingwebhookconfigurations"
)

var resources = map[Resource]struct {
	group   schema.GroupVersion
	example Object
}{
	Nodes:              {corev1.SchemeGroupVersion, &corev1.Node{}},
	Pods:               {corev1.SchemeGroupVersion, &corev1.Pod{}},
	VolumeClaims:       {corev1.SchemeGroupVersion, &corev1.PersistentVolumeClaim{}},
	Volumes:            {corev1.SchemeGroupVersion, &corev1.PersistentVolume{}},
	ConfigMaps:         {corev1.SchemeGroupVersion, &corev1.ConfigMap{}},
	Deployments:        {appsv1.SchemeGroupVersion, &appsv1.Deployment{}},
	ReplicaSets:        {appsv1.SchemeGroupVersion, &appsv1.ReplicaSet{}},
	StatefulSets:       {appsv1.SchemeGroupVersion, &appsv1.StatefulSet{}},
	PDBs:               {policyv1.SchemeGroupVersion, &policyv1.PodDisruptionBudget{}},
	Leases:             {coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{}},
	Services:           {corev1.SchemeGroupVersion, &corev1.Service{}},
	NetworkPolicies:    {networkingv1.SchemeGroupVersion, &networkingv1.NetworkPolicy{}},
	Quotas:             {corev1.SchemeGroupVersion, &corev1.ResourceQuota{}},
	Events:             {corev1.SchemeGroupVersion, &corev1.Event{}},
	Namespaces:         {corev1.SchemeGroupVersion, &corev1.Namespace{}},
	DaemonSets:         {appsv1.SchemeGroupVersion, &appsv1.DaemonSet{}},
	Jobs:               {batchv1.SchemeGroupVersion, &batchv1.Job{}},
	CronJobs:           {batchv1.SchemeGroupVersion, &batchv1.CronJob{}},
	MutatingWebhooks:   {admissionv1.SchemeGroupVersion, &admissionv1.MutatingWebhookConfiguration{}},
	ValidatingWebhooks: {admissionv1.SchemeGroupVersion, &admissionv1.ValidatingWebhookConfiguration{}},
}

// Ref names one object.
type Ref struct {
	Resource        Resource
	Namespace, Name string
}

// API is a connection to an API server. Each call is one attempt; RetryTransient repeats it.
type API interface {
	// Watch keeps store up to date with all objects of a resource, through any outage, until ctx ends.
	Watch(ctx context.Context, resource Resource, store cache.TransformingStore)
	// List returns one page, and the token of the next.
	List(ctx context.Context, resource Resource, options metav1.ListOptions) ([]runtime.Object, string, error)
	Get(ctx context.Context, ref Ref) (Object, error)
	// Put creates an object that has no resource version, and otherwise updates it if that version is still current.
	Put(ctx context.Context, resource Resource, object Object) (Object, error)
	// Patch applies a JSON merge patch.
	Patch(ctx context.Context, ref Ref, patch []byte) (Object, error)
	// DryRunPatch is a dry run of Patch, which admission control sees and which stores nothing.
	DryRunPatch(ctx context.Context, ref Ref, patch []byte) error
	// Delete deletes an object if its resource version is still current.
	Delete(ctx context.Context, resource Resource, object Object) error
	// Evict requests a pod's eviction. The UID distinguishes it from a later pod of the same name.
	Evict(ctx context.Context, namespace, name string, uid types.UID) error
	// GetUnstructured reads an object of any kind, such as an operator's custom resource.
	GetUnstructured(ctx context.Context, apiVersion, kind, namespace, name string) (*unstructured.Unstructured, error)
	// Close drops the connections.
	Close()
}

type apiError interface {
	error
	apierrors.APIStatus
}

// IsTransient reports whether a call that failed with err should be retried.
func IsTransient(err error) bool {
	if status, ok := errors.AsType[apiError](err); ok {
		return retry.IsRetryableStatus(int(status.Status().Code))
	}
	return retry.IsNetworkError(err)
}

// RetryTransient repeats a call that is safe to repeat until ctx ends, since a zonal control plane is unavailable for
// several minutes whenever GKE upgrades or resizes it.
func RetryTransient[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var unauthorizedSince time.Time
	return retry.Do(ctx, 0, func(err error) bool {
		if !apierrors.IsUnauthorized(err) {
			return IsTransient(err)
		}
		// A new token fixes a 401 immediately, so one that persists is final.
		unauthorizedSince = cmp.Or(unauthorizedSince, time.Now())
		return time.Since(unauthorizedSince) < time.Minute
	}, call)
}

// VisitAll visits every object of a resource that a label selector matches, a page at a time.
func VisitAll[T Object](ctx context.Context, api API, resource Resource, selector string, visit func(T)) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: 500}
	for {
		var next string
		items, err := RetryTransient(ctx, func() (items []runtime.Object, err error) {
			items, next, err = api.List(ctx, resource, options)
			return items, err
		})
		if apierrors.IsResourceExpired(err) && options.Continue != "" {
			options.Continue = "" // The page's token expired during an outage, so the list restarts.
			continue
		}
		for _, item := range items {
			visit(item.(T))
		}
		if err != nil || next == "" {
			return err
		}
		options.Continue = next
	}
}

// CheckListAccess fails if the caller cannot list a resource.
func CheckListAccess(ctx context.Context, api API, resource Resource) error {
	_, err := RetryTransient(ctx, func() ([]runtime.Object, error) {
		items, _, err := api.List(ctx, resource, metav1.ListOptions{Limit: 1})
		return items, err
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", resource, err)
	}
	return nil
}
