// Package fake is an in-memory cluster for the tests of package rollout: GKE, an API server, controllers and kubelets.
// It uses the time package, so that a synctest bubble can advance its clock. It shares no code with the drain, and
// records each violation of the drain's availability guarantees.
package fake

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

// Cluster is the state of one cluster. Tests use it directly, and the code under test uses it through a Client.
type Cluster struct {
	// mu guards the other fields, and everything that they point to.
	mu          sync.Mutex
	store       *objectStore
	pools       *nodePools
	controllers controllers
	pods        podLifecycle
	invariants  *invariantChecker
	apps        []*appState
	// outageEnd is when the control plane becomes available again.
	outageEnd time.Time
}

// StartCluster returns an empty Cluster, whose controllers run until ctx ends.
func StartCluster(ctx context.Context) *Cluster {
	store := &objectStore{objects: map[kube.Resource]map[string]kube.Object{}}
	invariants := &invariantChecker{store: store, excludedAt: map[string]time.Time{}}
	c := &Cluster{
		store:       store,
		pools:       &nodePools{store: store, invariants: invariants, podsPerNode: 110, joining: map[string]int{}},
		controllers: controllers{store},
		pods:        podLifecycle{store: store, failures: map[string]PodFailure{}},
		invariants:  invariants,
	}
	go func() {
		for ticks := time.Tick(time.Second); ctx.Err() == nil; {
			select {
			case <-ticks:
				c.applyChange(func() {})
			case <-ctx.Done():
			}
		}
	}()
	return c
}

// applyChange calls change with mu held, and then runs the controllers until no object changes.
func (c *Cluster) applyChange(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	for previousVersion := -1; previousVersion != c.store.version; {
		previousVersion = c.store.version
		c.reconcileApps()
	}
}

// reconcileApps runs each controller once.
func (c *Cluster) reconcileApps() {
	if c.isInOutage() {
		return
	}
	for _, app := range c.apps {
		if app.spec.Kind == Deployment {
			c.controllers.reconcileDeployment(app)
		} else {
			c.controllers.reconcileOrdinalPods(app.spec)
		}
		for _, pod := range c.store.listAppPods(app.spec.Name) {
			c.pods.advancePod(pod)
		}
		c.invariants.updateBaseline(app)
		if app.spec.MaxUnavailable != nil {
			c.controllers.reconcilePDB(app.spec)
		}
	}
}

// StartOutage makes the control plane unavailable for duration.
func (c *Cluster) StartOutage(duration time.Duration) {
	c.applyChange(func() { c.outageEnd = time.Now().Add(duration) })
}

func (c *Cluster) isInOutage() bool { return time.Now().Before(c.outageEnd) }

// ListObjects returns the objects of resource, sorted by name. The caller must not modify them.
func (c *Cluster) ListObjects[T kube.Object](resource kube.Resource) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.store.listObjects[T](resource)
}

// ListViolations returns a message for each violated invariant.
func (c *Cluster) ListViolations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.invariants.violations)
}

// ListDrainArtifacts describes the cordons, annotations, labels, detached pods and Lease that a drain has left in the
// cluster. It omits the journal, which is permanent.
func (c *Cluster) ListDrainArtifacts() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var artifacts []string
	for _, node := range c.store.listObjects[*corev1.Node](kube.Nodes) {
		if node.Spec.Unschedulable || len(node.Annotations) > 0 || node.Labels[corev1.LabelNodeExcludeBalancers] != "" {
			artifacts = append(artifacts,
				fmt.Sprintf("node %s: unschedulable=%t %v", node.Name, node.Spec.Unschedulable, node.Annotations))
		}
	}
	for _, pod := range c.store.listObjects[*corev1.Pod](kube.Pods) {
		if len(pod.Annotations) > 0 || len(pod.OwnerReferences) != 1 || metav1.GetControllerOfNoCopy(pod) == nil {
			artifacts = append(artifacts, fmt.Sprintf("pod %s: %v", pod.Name, pod.Annotations))
		}
	}
	if len(c.store.objects[kube.Leases]) > 0 {
		artifacts = append(artifacts, "the Lease")
	}
	return artifacts
}
