package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Sample is an app's number of Ready pods from Time until the next sample.
type Sample struct {
	Time  time.Time
	Ready int
}

// Record holds what an Observer has recorded since it was started or reset.
type Record struct {
	// Ready holds each app's samples, oldest first. Terminating pods are not counted.
	Ready map[string][]Sample
	// Scheduled holds each app's number of pods that were bound to a node.
	Scheduled map[string]int
	// FirstCordonAt is the time at which a node was first cordoned.
	FirstCordonAt time.Time
	// DrainedAt is the time at which the last pod was deleted from the nodes that existed at the start of the record.
	DrainedAt time.Time
}

// MinReady returns the minimum number of Ready pods of app.
func (r Record) MinReady(app string) int {
	return slices.MinFunc(r.Ready[app], func(a, b Sample) int { return a.Ready - b.Ready }).Ready
}

// LastRecoveryTime returns the last time at which one of apps returned to its replica count. It returns the
// zero time if none was below its replica count.
func (r Record) LastRecoveryTime(apps []App) (last time.Time) {
	for _, app := range apps {
		samples := r.Ready[app.Name]
		for i := 1; i < len(samples); i++ {
			if samples[i-1].Ready < app.Replicas && samples[i].Time.After(last) {
				last = samples[i].Time
			}
		}
	}
	return last
}

// Observer records every change to the pods that have an app label.
type Observer struct {
	apps []App

	mu          sync.Mutex
	record      Record
	pods        map[types.UID]podState
	readyCounts map[string]int
	// nodes holds every node that has been observed, and oldNodes those that had been at the last reset.
	nodes, oldNodes map[string]bool
	// oldNodePodCount is the number of pods on oldNodes.
	oldNodePodCount int
}

type podState struct {
	node  string
	ready bool
}

// StartObserver creates apps, waits until all their pods are Ready, and then records until ctx ends.
func StartObserver(ctx context.Context, client kubernetes.Interface, apps ...App) (*Observer, error) {
	o := &Observer{apps: apps, pods: map[types.UID]podState{}, readyCounts: map[string]int{}, nodes: map[string]bool{}}
	o.Reset()
	factory := informers.NewSharedInformerFactory(client, 0)
	_, podErr := factory.Core().V1().Pods().Informer().AddEventHandler(newEventHandler(o.handlePod))
	_, nodeErr := factory.Core().V1().Nodes().Informer().AddEventHandler(newEventHandler(o.handleNode))
	if err := errors.Join(podErr, nodeErr); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for _, app := range apps {
		if err := app.Create(ctx, client); err != nil {
			return nil, err
		}
	}
	err := o.WaitUntilReady(ctx)
	o.Reset()
	return o, err
}

// newEventHandler returns an informer handler that calls handle for every add, update and delete.
func newEventHandler[T any](handle func(object T, deleted bool)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(T), false) },
		UpdateFunc: func(_, object any) { handle(object.(T), false) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			handle(object.(T), true)
		},
	}
}

// WaitUntilReady waits up to ten minutes for all replicas of every app to be Ready.
func (o *Observer) WaitUntilReady(ctx context.Context) error {
	const interval, timeout = 50 * time.Millisecond, 10 * time.Minute
	var unready []App
	err := wait.PollUntilContextTimeout(ctx, interval, timeout, true, func(context.Context) (bool, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		unready = slices.DeleteFunc(slices.Clone(o.apps), func(app App) bool {
			return o.readyCounts[app.Name] >= app.Replicas
		})
		return len(unready) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %d apps to be Ready: %w", len(unready), err)
	}
	return nil
}

// Reset starts a new Record.
func (o *Observer) Reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.record = Record{Ready: map[string][]Sample{}, Scheduled: map[string]int{}}
	for _, app := range o.apps {
		o.record.Ready[app.Name] = []Sample{{time.Now(), o.readyCounts[app.Name]}}
	}
	o.oldNodes, o.oldNodePodCount = maps.Clone(o.nodes), 0
	for _, pod := range o.pods {
		if o.oldNodes[pod.node] {
			o.oldNodePodCount++
		}
	}
}

// Record returns a snapshot of the current record.
func (o *Observer) Record() Record {
	o.mu.Lock()
	defer o.mu.Unlock()
	record := o.record
	record.Ready, record.Scheduled = maps.Clone(record.Ready), maps.Clone(record.Scheduled)
	return record
}

func (o *Observer) handleNode(node *corev1.Node, _ bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.nodes[node.Name] = true
	if node.Spec.Unschedulable && o.record.FirstCordonAt.IsZero() {
		o.record.FirstCordonAt = time.Now()
	}
}

func (o *Observer) handlePod(pod *corev1.Pod, deleted bool) {
	app := pod.Labels["app"]
	if app == "" {
		return
	}
	var current podState
	if !deleted {
		current = podState{node: pod.Spec.NodeName, ready: isReady(pod)}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	previous := o.pods[pod.UID]
	o.pods[pod.UID] = current
	if current.ready != previous.ready {
		o.readyCounts[app] += boolToInt(current.ready) - boolToInt(previous.ready)
		o.record.Ready[app] = append(o.record.Ready[app], Sample{time.Now(), o.readyCounts[app]})
	}
	o.record.Scheduled[app] += boolToInt(previous.node == "" && current.node != "")
	o.oldNodePodCount += boolToInt(o.oldNodes[current.node]) - boolToInt(o.oldNodes[previous.node])
	if o.oldNodePodCount == 0 && o.oldNodes[previous.node] {
		o.record.DrainedAt = time.Now()
	}
}

func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
