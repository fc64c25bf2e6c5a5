package kube

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	kubeletWorkerCount = 8
	retryDelay         = 200 * time.Millisecond
)

// kubeletSimulator acts as the kubelet of every node: it starts the pods that are bound to a node, and stops those that
// are being deleted. Starting a pod takes three API writes, and stopping it takes one.
type kubeletSimulator struct {
	controlPlane *ControlPlane
	attacher     *volumeAttacher
	queue        workqueue.TypedDelayingInterface[cache.ObjectName]
	// lifecycles maps a pod's UID to its *podLifecycle. The values need no lock, because queue gives a pod to one
	// worker at a time.
	lifecycles sync.Map
	// podIPCount counts the allocated pod IPs.
	podIPCount atomic.Uint32
}

func newKubeletSimulator(controlPlane *ControlPlane) *kubeletSimulator {
	return &kubeletSimulator{
		controlPlane: controlPlane,
		attacher:     &volumeAttacher{controlPlane: controlPlane, podsByVolume: map[string][]*corev1.Pod{}},
		queue:        workqueue.NewTypedDelayingQueue[cache.ObjectName](),
	}
}

// startWorkers subscribes to pod changes and starts the workers, which run until the control plane stops.
func (k *kubeletSimulator) startWorkers(factory informers.SharedInformerFactory) error {
	handler := newAddOrUpdateHandler(k.enqueuePod)
	handler.DeleteFunc = func(object any) {
		if pod, ok := object.(*corev1.Pod); ok {
			k.lifecycles.Delete(pod.UID)
		}
	}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(handler)
	for range kubeletWorkerCount {
		go k.runWorker()
	}
	go func() {
		<-k.controlPlane.ctx.Done()
		k.queue.ShutDown()
	}()
	return err
}

func (k *kubeletSimulator) enqueuePod(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		k.queue.Add(cache.MetaObjectToName(pod))
	}
}

func (k *kubeletSimulator) runWorker() {
	for {
		key, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		pod, err := k.controlPlane.podLister.Pods(key.Namespace).Get(key.Name)
		if err == nil && pod.Spec.NodeName != "" {
			if requeueAt := k.syncPod(pod); !requeueAt.IsZero() {
				k.queue.AddAfter(key, time.Until(requeueAt))
			}
		}
		k.queue.Done(key)
	}
}

// syncPod advances the lifecycle of pod and updates its status. It returns when to sync the pod again, or the zero time
// if only a change requires that.
func (k *kubeletSimulator) syncPod(pod *corev1.Pod) (requeueAt time.Time) {
	now, lifecycle := time.Now(), k.getOrCreateLifecycle(pod)
	node, nodeExists := k.controlPlane.getNode(pod.Spec.NodeName)
	switch {
	case node.Faults.KubeletStopped:
		return k.markPodNotReady(pod, now)
	case pod.DeletionTimestamp != nil:
		return k.terminatePod(pod, lifecycle, now)
	case !nodeExists || isInTerminalPhase(pod):
		return time.Time{}
	}
	requeueAt = now.Add(retryDelay)
	if k.attacher.ensureAttached(pod, lifecycle, node.Object) {
		lifecycle.waitingForLease = lifecycle.stage < stageRunning &&
			!tryAcquireLease(k.controlPlane.ctx, k.controlPlane.Client, pod)
		requeueAt = lifecycle.advanceStages(now, node.Faults.filterForPod(lifecycle))
		if requeueAt.IsZero() && lifecycle.waitingForLease {
			requeueAt = now.Add(retryDelay)
		}
	} else {
		lifecycle.stageStartedAt = now
	}
	if k.updatePodStatus(pod, lifecycle.buildPodStatus(pod, now)) != nil {
		return now.Add(retryDelay)
	}
	return requeueAt
}

// markPodNotReady sets the Ready condition to False, as the node controller does for a pod whose kubelet has stopped.
func (k *kubeletSimulator) markPodNotReady(pod *corev1.Pod, now time.Time) (requeueAt time.Time) {
	status := pod.Status.DeepCopy()
	setCondition(status, corev1.PodReady, "NodeNotReady", "", now)
	if k.updatePodStatus(pod, *status) != nil {
		return now.Add(retryDelay)
	}
	return time.Time{}
}

// updatePodStatus writes status unless it equals pod.Status. It does not modify pod, which belongs to the cache.
func (k *kubeletSimulator) updatePodStatus(pod *corev1.Pod, status corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = status
	pods := k.controlPlane.Client.CoreV1().Pods(pod.Namespace)
	_, err := pods.UpdateStatus(k.controlPlane.ctx, pod, metav1.UpdateOptions{})
	return err
}

// terminatePod completes the deletion of pod after half of the pod start duration.
func (k *kubeletSimulator) terminatePod(pod *corev1.Pod, lifecycle *podLifecycle, now time.Time) (requeueAt time.Time) {
	if lifecycle.stopsAt.IsZero() {
		lifecycle.stopsAt = now.Add(k.controlPlane.podStartDuration / 2)
	}
	if now.Before(lifecycle.stopsAt) {
		return lifecycle.stopsAt
	}
	if !isForceDeleted(pod) && k.controlPlane.forceDeletePod(pod) != nil {
		return now.Add(retryDelay)
	}
	return time.Time{}
}

func (k *kubeletSimulator) getOrCreateLifecycle(pod *corev1.Pod) *podLifecycle {
	if existing, ok := k.lifecycles.Load(pod.UID); ok {
		return existing.(*podLifecycle)
	}
	// GKE allows pod IPs in the reserved range 240.0.0.0/4, in which no real host has an address.
	index := k.podIPCount.Add(1)
	podIP := netip.AddrFrom4([4]byte{240, byte(index >> 16), byte(index >> 8), byte(index)})
	lifecycle := newPodLifecycle(pod, k.controlPlane.podStartDuration, podIP.String())
	k.lifecycles.Store(pod.UID, lifecycle)
	return lifecycle
}

func isInTerminalPhase(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isForceDeleted reports whether pod was deleted with a grace period of 0, and so exists only because of a finalizer.
func isForceDeleted(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

func newAddOrUpdateHandler[T any](handle func(T)) cache.ResourceEventHandlerFuncs {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(T)) },
		UpdateFunc: func(_, object any) { handle(object.(T)) },
	}
}
