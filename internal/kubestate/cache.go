// Package kubestate is a read-only view of a Kubernetes cluster: a cache that watches keep current, uncached reads,
// and predicates on pods and nodes. It knows GKE's node labels and Poolshift's annotations.
package kubestate

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/poolshift/poolshift/internal/kube"
)

// Cache holds the cluster's objects, trimmed to the fields that Poolshift reads. Callers must not modify them.
type Cache struct {
	Nodes              *Store[*corev1.Node]
	Pods               *Store[*corev1.Pod]
	VolumeClaims       *Store[*corev1.PersistentVolumeClaim]
	Volumes            *Store[*corev1.PersistentVolume]
	Deployments        *Store[*appsv1.Deployment]
	ReplicaSets        *Store[*appsv1.ReplicaSet]
	StatefulSets       *Store[*appsv1.StatefulSet]
	PDBs               *Store[*policyv1.PodDisruptionBudget]
	Services           *Store[*corev1.Service]
	NetworkPolicies    *Store[*networkingv1.NetworkPolicy]
	Quotas             *Store[*corev1.ResourceQuota]
	Namespaces         *Store[*corev1.Namespace]
	DaemonSets         *Store[*appsv1.DaemonSet]
	Jobs               *Store[*batchv1.Job]
	CronJobs           *Store[*batchv1.CronJob]
	MutatingWebhooks   *Store[*admissionv1.MutatingWebhookConfiguration]
	ValidatingWebhooks *Store[*admissionv1.ValidatingWebhookConfiguration]

	pdbMatches *pdbMatchCache
	watches    []watch
	// lifetime ends at Close, which then waits for running.
	lifetime context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// NewCache returns an empty Cache. Add change handlers to its stores, and then call Start.
func NewCache() *Cache {
	c := &Cache{}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	c.Nodes = c.addStore(kube.Nodes, indexFuncs[*corev1.Node]{ByPool: newSingleKeyIndex(GetPool)})
	c.Pods = c.addStore(kube.Pods, indexFuncs[*corev1.Pod]{
		ByNode:      newSingleKeyIndex(func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		byOwner:     listOwnerKeys,
		ByNamespace: newSingleKeyIndex((*corev1.Pod).GetNamespace),
	})
	c.VolumeClaims = c.addStore[*corev1.PersistentVolumeClaim](kube.VolumeClaims, nil)
	c.Volumes = c.addStore[*corev1.PersistentVolume](kube.Volumes, nil)
	c.Deployments = c.addStore[*appsv1.Deployment](kube.Deployments, nil)
	c.ReplicaSets = c.addStore(kube.ReplicaSets, indexFuncs[*appsv1.ReplicaSet]{
		byOwner: newSingleKeyIndex(func(set *appsv1.ReplicaSet) string { return GetOwner(set, KindReplicaSet).String() }),
	})
	c.StatefulSets = c.addStore[*appsv1.StatefulSet](kube.StatefulSets, nil)
	c.PDBs = c.addStore(kube.PDBs, indexFuncs[*policyv1.PodDisruptionBudget]{
		ByNamespace: newSingleKeyIndex((*policyv1.PodDisruptionBudget).GetNamespace),
		bySelector:  listPDBSelectorKeys,
	})
	c.Services = c.addStore(kube.Services, indexFuncs[*corev1.Service]{
		byLoadBalancer: listLoadBalancerKeys,
		bySelector:     listServiceSelectorKeys,
	})
	c.NetworkPolicies = c.addStore(kube.NetworkPolicies, indexFuncs[*networkingv1.NetworkPolicy]{
		bySelector: listPolicySelectorKeys,
	})
	c.Quotas = c.addStore(kube.Quotas, indexFuncs[*corev1.ResourceQuota]{
		ByNamespace: newSingleKeyIndex((*corev1.ResourceQuota).GetNamespace),
	})
	c.Namespaces = c.addStore[*corev1.Namespace](kube.Namespaces, nil)
	c.DaemonSets = c.addStore[*appsv1.DaemonSet](kube.DaemonSets, nil)
	c.Jobs = c.addStore[*batchv1.Job](kube.Jobs, nil)
	c.CronJobs = c.addStore[*batchv1.CronJob](kube.CronJobs, nil)
	c.MutatingWebhooks = c.addStore[*admissionv1.MutatingWebhookConfiguration](kube.MutatingWebhooks, nil)
	c.ValidatingWebhooks = c.addStore[*admissionv1.ValidatingWebhookConfiguration](kube.ValidatingWebhooks, nil)

	c.pdbMatches = newPDBMatchCache(c.PDBs)
	return c
}

// watch is what Start needs to fill a Store of any type.
type watch struct {
	resource kube.Resource
	writer   toolscache.TransformingStore
	synced   chan struct{}
}

func (c *Cache) addStore[T kube.Object](resource kube.Resource, indexes indexFuncs[T]) *Store[T] {
	store, synced := newStore(indexes), make(chan struct{})
	writer := &storeWriter[T]{store: store, markSynced: sync.OnceFunc(func() { close(synced) })}
	c.watches = append(c.watches, watch{resource, writer, synced})
	return store
}

// Start starts the watches, and returns once each has synced. They run until Close, which is needed after an error too.
func (c *Cache) Start(ctx context.Context, api kube.API) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range c.watches {
		group.Go(func() error {
			// A watch retries indefinitely, so only a plain request reports a missing permission.
			if err := kube.CheckListAccess(ctx, api, w.resource); err != nil {
				return err
			}
			c.running.Go(func() { api.Watch(c.lifetime, w.resource, w.writer) })
			select {
			case <-w.synced:
				return nil
			case <-ctx.Done():
				return fmt.Errorf("watching %s: %w", w.resource, context.Cause(ctx))
			}
		})
	}
	return group.Wait()
}

// Close stops the watches, and waits until they have ended.
func (c *Cache) Close() {
	c.cancel()
	c.running.Wait()
}
