package fake

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

const (
	// loadBalancerDelay is how long a load balancer takes to add or remove a node.
	loadBalancerDelay = 20 * time.Second
	// maxWatchLatency is how long a watch may take to deliver an event.
	maxWatchLatency = 100 * time.Millisecond
)

// invariantChecker records each action that violates a documented guarantee of the drain.
type invariantChecker struct {
	store *objectStore
	// maxNodes is 0 if there is no limit.
	maxNodes int
	// excludedAt holds, by node, when it was labeled for exclusion from the load balancers.
	excludedAt map[string]time.Time
	violations []string
}

func (c *invariantChecker) addViolation(format string, args ...any) {
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

// updateBaseline adjusts app.baseline for the changes that no drain has caused.
func (c *invariantChecker) updateBaseline(app *appState) {
	readyCount := c.store.countReadyPods(app.spec.Name)
	isSurging := slices.ContainsFunc(c.store.listAppPods(app.spec.Name), func(pod *corev1.Pod) bool {
		return len(pod.Annotations) > 0
	})
	if readyCount >= app.spec.Replicas {
		clear(app.evictedFrom)
		// The drain needs some time to observe a new replica count.
		if time.Since(app.scaledAt) > time.Second && !isSurging {
			app.baseline = app.spec.Replicas
		}
	}
	// Pods that failed before the drain touched the workload do not count against it.
	if len(app.evictedFrom) == 0 && !isSurging {
		app.baseline = min(app.baseline, readyCount)
	}
}

// getMaxUnavailable returns how many of app's pods a drain may have down at once, according to the docs.
func getMaxUnavailable(app *appState) int {
	spec := app.spec
	isSerial := spec.Kind == StatefulSet || spec.Recreate
	switch {
	case spec.Kind == Deployment && !isSerial && !spec.NoSurgeCapacity:
		return 0
	case isSerial && spec.MaxUnavailable != nil:
		return min(1, *spec.MaxUnavailable)
	case isSerial:
		return 1
	case spec.MaxUnavailable != nil:
		return *spec.MaxUnavailable
	}
	return max(1, app.maxReplicas/4)
}

// countObservedReadyPods also counts the pods that crashed, or that a rollout deleted, within maxWatchLatency.
func (c *invariantChecker) countObservedReadyPods(app *appState) (readyCount int) {
	for _, deletedAt := range app.scaleDownTimes {
		readyCount += boolToInt(time.Since(deletedAt) < maxWatchLatency)
	}
	for _, pod := range c.store.listAppPods(app.spec.Name) {
		changedAt := pod.Status.Conditions[0].LastTransitionTime.Time
		hasJustCrashed := pod.DeletionTimestamp == nil && time.Since(changedAt) < maxWatchLatency &&
			changedAt.Sub(pod.CreationTimestamp.Time) > podStartDuration+time.Second
		readyCount += boolToInt(isServing(pod) || hasJustCrashed)
	}
	return readyCount
}

// checkEviction compares with app.baseline, so it also detects a second run that adds to the first one's disruption.
func (c *invariantChecker) checkEviction(app *appState, pod *corev1.Pod) {
	app.evictedFrom[c.store.getPodPool(pod)] = true
	if !isServing(pod) {
		return
	}
	c.checkLocalTraffic(app.spec, pod)
	if readyCount := c.countObservedReadyPods(app) - 1; readyCount < app.baseline-getMaxUnavailable(app) {
		c.addViolation("evicting %s left %d of %d pods Ready, and at most %d may be unavailable",
			pod.Name, readyCount, app.spec.Replicas, getMaxUnavailable(app))
	}
}

func (c *invariantChecker) checkSurge(app *appState) {
	detached := slices.DeleteFunc(c.store.listAppPods(app.spec.Name), func(pod *corev1.Pod) bool {
		return pod.Labels[hashLabel] != "" || pod.DeletionTimestamp != nil
	})
	if maxSurge := (app.maxReplicas + 3) / 4; len(detached) > maxSurge || app.spec.Recreate {
		c.addViolation("%s has %d detached pods, with maxSurge=%d and Recreate=%t",
			app.spec.Name, len(detached), maxSurge, app.spec.Recreate)
	}
}

func (c *invariantChecker) checkPoolDeletion(pool string, apps []*appState) {
	for _, app := range apps {
		if readyCount := c.store.countReadyPods(app.spec.Name); app.evictedFrom[pool] && readyCount < app.baseline {
			c.addViolation("pool %s was deleted while %s, which was evicted from it, had %d of %d pods Ready",
				pool, app.spec.Name, readyCount, app.spec.Replicas)
		}
	}
}

// checkNodeCount includes joining, which counts by pool the VMs that are not nodes yet.
func (c *invariantChecker) checkNodeCount(joining map[string]int) {
	nodeCount := len(c.store.objects[kube.Nodes])
	for _, count := range joining {
		nodeCount += count
	}
	if c.maxNodes > 0 && nodeCount > c.maxNodes {
		c.addViolation("there are %d nodes, with a limit of %d", nodeCount, c.maxNodes)
	}
}

// trackExclusion records when node was excluded from the load balancers, and checks that another backend remains.
func (c *invariantChecker) trackExclusion(node *corev1.Node) {
	if node.Labels[corev1.LabelNodeExcludeBalancers] == "" {
		delete(c.excludedAt, node.Name)
		return
	}
	if !c.excludedAt[node.Name].IsZero() {
		return
	}
	c.excludedAt[node.Name] = time.Now()
	if !slices.ContainsFunc(c.store.listObjects[*corev1.Node](kube.Nodes), func(other *corev1.Node) bool {
		return c.excludedAt[other.Name].IsZero() && time.Since(other.CreationTimestamp.Time) > loadBalancerDelay
	}) {
		c.addViolation("node %s was excluded while it was the last load balancer backend", node.Name)
	}
}

func (c *invariantChecker) isBackend(node string) bool {
	return c.excludedAt[node].IsZero() || time.Since(c.excludedAt[node]) < loadBalancerDelay
}

// checkLocalTraffic checks that evicting the Ready pod leaves no backend of a Local Service without an endpoint.
func (c *invariantChecker) checkLocalTraffic(app App, pod *corev1.Pod) {
	if app.TrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal || !c.isBackend(pod.Spec.NodeName) {
		return
	}
	others := slices.DeleteFunc(c.store.listAppPods(app.Name), func(other *corev1.Pod) bool {
		return !isServing(other) || other.UID == pod.UID
	})
	isOnSameNode := func(other *corev1.Pod) bool { return other.Spec.NodeName == pod.Spec.NodeName }
	if len(others) > 0 && !slices.ContainsFunc(others, isOnSameNode) {
		c.addViolation("pod %s was its Service's last endpoint on a node that was still a backend", pod.Name)
	}
}

func (c *invariantChecker) checkBackendDeletion(node string) {
	if len(c.store.objects[kube.Services]) > 0 && c.isBackend(node) {
		c.addViolation("node %s was deleted while it was a load balancer backend", node)
	}
}
