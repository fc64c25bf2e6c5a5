package load

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// ReadinessTracker counts the pods of every workload and PodDisruptionBudget, and the endpoints of every
// Service, in all namespaces. An object's key is its kind, namespace and name, as in "Deployment shop/cart",
// "Service shop/cart" or "PodDisruptionBudget shop/cart".
type ReadinessTracker struct {
	pdbs []pdbInfo
	// resolver is used only by the pod handler, so it needs no lock.
	resolver *workloadResolver

	mu sync.Mutex
	// podReadiness maps the key of a workload or PodDisruptionBudget to its pods, and each pod to whether it is Ready.
	podReadiness map[string]map[types.UID]bool
	// endpointReadiness maps the key of a Service to its EndpointSlices, and each slice to its addresses' readiness.
	endpointReadiness map[string]map[types.UID]map[string]bool
	histories         map[string]History
	resolveErr        error
}

type pdbInfo struct {
	key, namespace string
	selector       labels.Selector
	desiredHealthy int
}

// StartReadinessTracker counts until ctx ends. It reads each PodDisruptionBudget's desiredHealthy only
// once, so call WaitUntilHealthy first.
func StartReadinessTracker(ctx context.Context, client kubernetes.Interface) (*ReadinessTracker, error) {
	pdbs, err := listPDBs(ctx, client)
	if err != nil {
		return nil, err
	}
	t := &ReadinessTracker{
		pdbs:              pdbs,
		resolver:          newWorkloadResolver(client),
		podReadiness:      map[string]map[types.UID]bool{},
		endpointReadiness: map[string]map[types.UID]map[string]bool{},
		histories:         map[string]History{},
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	pods, podErr := factory.Core().V1().Pods().Informer().AddEventHandler(
		newEventHandler(func(pod *corev1.Pod, deleted bool) { t.handlePod(ctx, pod, deleted) }))
	endpoints, endpointErr := factory.Discovery().V1().EndpointSlices().Informer().AddEventHandler(
		newEventHandler(t.handleEndpointSlice))
	if err := errors.Join(podErr, endpointErr); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	if !cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, endpoints.HasSynced) {
		return nil, context.Cause(ctx)
	}
	t.Reset()
	return t, nil
}

func listPDBs(ctx context.Context, client kubernetes.Interface) ([]pdbInfo, error) {
	list, err := client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var pdbs []pdbInfo
	for _, pdb := range list.Items {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil {
			return nil, err
		}
		pdbs = append(pdbs, pdbInfo{
			key:            formatObjectKey("PodDisruptionBudget", pdb.Namespace, pdb.Name),
			namespace:      pdb.Namespace,
			selector:       selector,
			desiredHealthy: int(pdb.Status.DesiredHealthy),
		})
	}
	return pdbs, nil
}

// Reset restarts every History at its current count.
func (t *ReadinessTracker) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, history := range t.histories {
		t.histories[key] = History{{time.Now(), history.Last().Ready, history.Last().Total}}
	}
}

// Histories returns each object's History by key. That of an object created after the start begins at zero.
func (t *ReadinessTracker) Histories() map[string]History {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.histories)
}

// Err reports each PodDisruptionBudget that was violated, and each pod whose workload could not be resolved.
func (t *ReadinessTracker) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	errs := []error{t.resolveErr}
	for _, pdb := range t.pdbs {
		history := t.histories[pdb.key]
		if history != nil && history.MinReady() < min(pdb.desiredHealthy, history[0].Ready) {
			errs = append(errs, fmt.Errorf("%s needs %d Ready pods and had %d",
				pdb.key, pdb.desiredHealthy, history.MinReady()))
		}
	}
	return errors.Join(errs...)
}

func (t *ReadinessTracker) handlePod(ctx context.Context, pod *corev1.Pod, deleted bool) {
	workload, err := t.resolver.resolvePod(ctx, pod)
	terminated := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	active := !deleted && pod.DeletionTimestamp == nil && !terminated
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resolveErr = errors.Join(t.resolveErr, err)
	t.setMembership(workload, pod, active)
	for _, pdb := range t.pdbs {
		if pdb.namespace == pod.Namespace {
			t.setMembership(pdb.key, pod, active && pdb.selector.Matches(labels.Set(pod.Labels)))
		}
	}
}

// setMembership adds pod to, or removes it from, the pods that are counted for key.
func (t *ReadinessTracker) setMembership(key string, pod *corev1.Pod, isMember bool) {
	if t.podReadiness[key] == nil {
		t.podReadiness[key] = map[types.UID]bool{}
	}
	delete(t.podReadiness[key], pod.UID)
	if isMember {
		t.podReadiness[key][pod.UID] = isReady(pod)
	}
	t.recordCount(key, maps.Values(t.podReadiness[key]))
}

// handleEndpointSlice counts each address once, although several slices of a Service may list it.
func (t *ReadinessTracker) handleEndpointSlice(slice *discoveryv1.EndpointSlice, deleted bool) {
	key := formatObjectKey("Service", slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
	readyByAddress := map[string]bool{}
	for _, endpoint := range slice.Endpoints {
		conditions := endpoint.Conditions
		terminating := conditions.Terminating != nil && *conditions.Terminating
		if !deleted && !terminating {
			readyByAddress[endpoint.Addresses[0]] = conditions.Ready == nil || *conditions.Ready
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.endpointReadiness[key] == nil {
		t.endpointReadiness[key] = map[types.UID]map[string]bool{}
	}
	t.endpointReadiness[key][slice.UID] = readyByAddress
	merged := map[string]bool{}
	for _, addresses := range t.endpointReadiness[key] {
		for address, ready := range addresses {
			merged[address] = merged[address] || ready
		}
	}
	t.recordCount(key, maps.Values(merged))
}

// recordCount appends to the History of key if its count has changed. readiness has a value for each pod or endpoint.
func (t *ReadinessTracker) recordCount(key string, readiness iter.Seq[bool]) {
	current := ReadinessCount{Time: time.Now()}
	for ready := range readiness {
		current.Total++
		current.Ready += boolToInt(ready)
	}
	if t.histories[key] == nil {
		t.histories[key] = History{{Time: current.Time}}
	}
	if last := t.histories[key].Last(); last.Ready != current.Ready || last.Total != current.Total {
		t.histories[key] = append(t.histories[key], current)
	}
}
