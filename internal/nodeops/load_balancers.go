package nodeops

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// These times are from the source of ingress-gce, GKE's load balancer controller.
const (
	// PropagationDelay is three rounds of its slowest L4 health check, after which a load balancer reflects a change.
	PropagationDelay = 3 * 8 * time.Second
	// ConnectionDraining is how long a load balancer keeps the connections of a node that it has removed.
	ConnectionDraining = 30 * time.Second
)

// excludedAnnotation holds the time at which Poolshift set excludeLabel.
const (
	excludedAnnotation = "poolshift.io/withdrawn"
	excludeLabel       = corev1.LabelNodeExcludeBalancers

	excludePatchFormat = `{"metadata":{"annotations":{"` + excludedAnnotation + `":%q},` +
		`"labels":{"` + excludeLabel + `":"true"}}}`
	includePatch = `{"metadata":{"annotations":{"` + excludedAnnotation + `":null},` +
		`"labels":{"` + excludeLabel + `":null}}}`
)

// resyncTrigger is a momentary cordon. The controller of an Ingress's instance groups does not resync when a label
// changes, but does when any node is cordoned.
var resyncTrigger = &Mark{
	annotation: "poolshift.io/nudged",
	applyPatch: `{"metadata":{"annotations":{"poolshift.io/nudged":"true"}},"spec":{"unschedulable":true}}`,
	undoPatch:  `{"metadata":{"annotations":{"poolshift.io/nudged":null}},"spec":{"unschedulable":null}}`,
}

// Excluder excludes nodes from load balancers.
//
// A load balancer keeps sending to a cordoned node, and applies every change late. So a node is excluded, by a label,
// well before it is deleted, and under externalTrafficPolicy: Local also before a Service's last pod on it stops.
type Excluder struct {
	patcher *patcher
	cache   *kubestate.Cache
	// memberships holds a membership for the UID of each node that this run has excluded or included.
	memberships sync.Map
}

// NewExcluder returns an Excluder whose operations are serialized with those of marker.
func NewExcluder(marker *Marker) *Excluder {
	return &Excluder{patcher: marker.patcher, cache: marker.cache}
}

// membership says whether a node is excluded from load balancers, and when that last changed.
type membership struct {
	excluded bool
	since    time.Time
}

func (e *Excluder) getMembership(node *corev1.Node) membership {
	if own, ok := e.memberships.Load(node.UID); ok {
		return own.(membership)
	}
	if _, excluded := node.Labels[excludeLabel]; excluded {
		// A label that someone else set has no annotation, and counts as old.
		since, _ := time.Parse(time.RFC3339, node.Annotations[excludedAnnotation])
		return membership{true, since}
	}
	since := node.CreationTimestamp.Time
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.LastTransitionTime.After(since) {
			since = condition.LastTransitionTime.Time
		}
	}
	return membership{false, since}
}

// isReceivingTraffic reports whether the load balancers have had time to find node healthy.
func (e *Excluder) isReceivingTraffic(node *corev1.Node) bool {
	m := e.getMembership(node)
	return !m.excluded && kubestate.IsNodeReady(node) && time.Since(m.since) >= PropagationDelay
}

func (e *Excluder) isExcludedFor(node *corev1.Node, minDuration time.Duration) bool {
	m := e.getMembership(node)
	return m.excluded && time.Since(m.since) >= minDuration
}

// IsExclusionPropagated reports whether the load balancers have stopped sending new connections to node.
func (e *Excluder) IsExclusionPropagated(node *corev1.Node) bool {
	return e.isExcludedFor(node, PropagationDelay)
}

// ExclusionBlocker is a reason why a node cannot be excluded yet. The zero value means that there is none.
type ExclusionBlocker struct {
	WaitingFor string
	// Pod would become unreachable, if it is set.
	Pod *corev1.Pod
}

// findBlocker requires that some schedulable node receives traffic, and that each Local Service on node keeps at least
// half of its pods in its load balancer.
func (e *Excluder) findBlocker(node *corev1.Node) ExclusionBlocker {
	canTakeOver := func(other *corev1.Node) bool { return !other.Spec.Unschedulable && e.isReceivingTraffic(other) }
	if !slices.ContainsFunc(e.cache.Nodes.List(), canTakeOver) {
		return ExclusionBlocker{WaitingFor: "the load balancers to add a remaining node"}
	}
	for _, pod := range e.cache.ListPodsOnNode(node) {
		for _, service := range e.cache.ListLocalServices(pod) {
			if kubestate.IsServing(pod) && e.cache.GetOverrides(pod).Move != kubestate.MoveLeave &&
				!e.canServeWithoutNode(service, node) {
				waitingFor := fmt.Sprintf("Service %s/%s to receive traffic on other nodes", service.Namespace, service.Name)
				return ExclusionBlocker{waitingFor, pod}
			}
		}
	}
	return ExclusionBlocker{}
}

func (e *Excluder) canServeWithoutNode(service *corev1.Service, removed *corev1.Node) bool {
	var expectedCount, reachableCount int
	for _, pod := range e.cache.Pods.ListIndexed(kubestate.ByNamespace, service.Namespace) {
		node, ok := e.cache.Nodes.Get("", pod.Spec.NodeName)
		if !ok || !kubestate.IsServing(pod) || !kubestate.IsBackend(pod, service) {
			continue
		}
		// Waiting would not bring back a node of another pool that someone else has excluded.
		_, changedByRun := e.memberships.Load(node.UID)
		excludedByOthers := !changedByRun && e.getMembership(node).excluded &&
			kubestate.GetPool(node) != kubestate.GetPool(removed)
		if !kubestate.IsDetached(pod) && !kubestate.IsNodeBound(pod) && !excludedByOthers {
			expectedCount++
		}
		_, readySince := kubestate.GetReadiness(pod)
		isReachable := e.isReceivingTraffic(node) && time.Since(readySince) >= PropagationDelay
		isDeletedWithNode := kubestate.IsNodeBound(pod) && node.Spec.Unschedulable
		if node.Name != removed.Name && isReachable && !isDeletedWithNode {
			reachableCount++
		}
	}
	return reachableCount > 0 && 2*reachableCount >= expectedCount
}

// ExcludeNode excludes node from the load balancers, unless it returns a blocker. force ignores blockers.
func (e *Excluder) ExcludeNode(ctx context.Context, node *corev1.Node, force bool) (ExclusionBlocker, error) {
	defer e.patcher.lock()()
	if e.getMembership(node).excluded {
		return ExclusionBlocker{}, nil
	}
	if blocker := e.findBlocker(node); blocker.WaitingFor != "" && !force {
		return blocker, nil
	}
	err := e.patcher.patchNode(ctx, node.Name, fmt.Sprintf(excludePatchFormat, time.Now().UTC().Format(time.RFC3339)))
	if err == nil {
		e.memberships.Store(node.UID, membership{true, time.Now()})
	}
	return ExclusionBlocker{}, err
}

// IncludePool returns the nodes of pool to the load balancers, whichever run excluded them. Call it before the nodes
// are uncordoned, which then triggers the resync.
func (e *Excluder) IncludePool(ctx context.Context, pool string) error {
	defer e.patcher.lock()()
	return e.patcher.patchMatchingNodes(ctx, pool, includePatch, func(node *corev1.Node) bool {
		excluded := node.Annotations[excludedAnnotation] != ""
		if excluded {
			e.memberships.Store(node.UID, membership{false, time.Now()})
		}
		return excluded
	})
}

// ExcludeNodesAndWait excludes nodes that serve nothing, and returns once they can be deleted.
func (e *Excluder) ExcludeNodesAndWait(ctx context.Context, nodes []*corev1.Node) error {
	resyncTriggered := false
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		waitingFor, err := e.AdvanceExclusion(ctx, nodes, false, &resyncTriggered)
		return waitingFor == "", err
	})
}

// AdvanceExclusion excludes drained nodes, and returns what to wait for before they can be deleted. Call it until that
// is "", with the same resyncTriggered.
func (e *Excluder) AdvanceExclusion(
	ctx context.Context, nodes []*corev1.Node, force bool, resyncTriggered *bool,
) (waitingFor string, err error) {
	schedulable := slices.DeleteFunc(e.cache.Nodes.List(), func(node *corev1.Node) bool { return node.Spec.Unschedulable })
	if !e.cache.HasLoadBalancers() || len(schedulable) == 0 {
		return "", nil
	}
	for _, node := range nodes {
		if blocker, err := e.ExcludeNode(ctx, node, force); blocker.WaitingFor != "" || err != nil {
			return blocker.WaitingFor, err
		}
	}
	mayHaveConnections := func(node *corev1.Node) bool {
		return !e.isExcludedFor(node, PropagationDelay+ConnectionDraining)
	}
	if !slices.ContainsFunc(nodes, mayHaveConnections) {
		return "", nil
	}
	if !*resyncTriggered {
		*resyncTriggered = true
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err = e.patcher.patchNode(ctx, schedulable[0].Name, resyncTrigger.applyPatch); err == nil {
			err = e.patcher.patchNode(cleanupCtx, schedulable[0].Name, resyncTrigger.undoPatch)
		}
	}
	return "the load balancers to remove its nodes", err
}

// UndoResyncTriggers uncordons each node that a killed run cordoned to trigger a resync.
func (e *Excluder) UndoResyncTriggers(ctx context.Context) error {
	for _, node := range e.cache.Nodes.List() {
		if node.Annotations[resyncTrigger.annotation] != "" {
			if err := e.patcher.patchNode(ctx, node.Name, resyncTrigger.undoPatch); err != nil {
				return err
			}
		}
	}
	return nil
}
