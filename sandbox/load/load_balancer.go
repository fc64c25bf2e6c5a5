package load

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

const (
	// backendSyncDelay is how long ingress-gce and Google take to attach or detach a backend. It is an estimate: no
	// source gives a value.
	backendSyncDelay = 10 * time.Second
	requestInterval  = 50 * time.Millisecond
)

// BalancerConvergenceTime is how long a load balancer may keep sending requests to a deleted node.
const BalancerConvergenceTime = backendSyncDelay + time.Second

// healthChecks are those that ingress-gce configures for a passthrough load balancer.
var healthChecks = map[corev1.ServiceExternalTrafficPolicy]struct {
	interval time.Duration
	// unhealthyThreshold consecutive failures make a backend unhealthy. One success makes it healthy.
	unhealthyThreshold int
}{
	corev1.ServiceExternalTrafficPolicyCluster: {8 * time.Second, 3},
	corev1.ServiceExternalTrafficPolicyLocal:   {3 * time.Second, 2},
}

// RequestCounts counts the requests through a load balancer.
type RequestCounts struct{ Sent, Failed int }

// Balancer simulates the load balancer of one Service, and a client that sends it twenty requests a second. Its
// backends are nodes. Like GKE's load balancer, it ignores cordons, and reacts to node and pod changes with a delay.
type Balancer struct {
	policy      corev1.ServiceExternalTrafficPolicy
	podSelector labels.Selector
	nodes       corelisters.NodeLister
	pods        corelisters.PodLister

	backends        map[string]*backend
	lastHealthCheck time.Time

	mu       sync.Mutex
	requests RequestCounts
}

type backend struct {
	// desired is whether the node should be attached. It last changed at desiredSince.
	desired             bool
	desiredSince        time.Time
	attached, healthy   bool
	consecutiveFailures int
}

// StartLoadBalancer creates a LoadBalancer Service for app, and sends requests to it until ctx ends. The
// current backends are attached from the start.
func StartLoadBalancer(
	ctx context.Context, client kubernetes.Interface, app App, policy corev1.ServiceExternalTrafficPolicy,
) (*Balancer, error) {
	_, err := client.CoreV1().Services(Namespace).Create(ctx, &corev1.Service{
		Name: app.Name,
		Spec: corev1.ServiceSpec{
			Type:                  corev1.ServiceTypeLoadBalancer,
			ExternalTrafficPolicy: policy,
			Selector:              app.Selector().MatchLabels,
			Ports:                 []corev1.ServicePort{{Port: 80}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	b := &Balancer{
		policy:      policy,
		podSelector: labels.SelectorFromSet(app.Selector().MatchLabels),
		nodes:       factory.Core().V1().Nodes().Lister(),
		pods:        factory.Core().V1().Pods().Lister(),
		backends:    map[string]*backend{},
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	b.syncBackends(time.Now().Add(-backendSyncDelay))
	go func() {
		for ticker := time.Tick(requestInterval); ctx.Err() == nil; <-ticker {
			b.syncBackends(time.Now())
			b.runHealthChecks(time.Now())
			b.sendRequest()
		}
	}()
	return b, nil
}

// Requests returns the current counts.
func (b *Balancer) Requests() RequestCounts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests
}

func (b *Balancer) hasClusterPolicy() bool {
	return b.policy == corev1.ServiceExternalTrafficPolicyCluster
}

func (b *Balancer) hasNode(name string) bool {
	_, err := b.nodes.Get(name)
	return err == nil
}

// canRoute reports whether node can forward a request to one of the Service's pods for which isEligible is true.
func (b *Balancer) canRoute(node string, isEligible func(*corev1.Pod) bool) bool {
	if !b.hasNode(node) {
		return false
	}
	pods, _ := b.pods.Pods(Namespace).List(b.podSelector) // A lister returns no error.
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		allowedByPolicy := b.hasClusterPolicy() || pod.Spec.NodeName == node
		return allowedByPolicy && b.hasNode(pod.Spec.NodeName) && isEligible(pod)
	})
}

// isServingNode reports whether an existing node qualifies as a backend and passes a health check. Under the Cluster
// policy kube-proxy responds, whatever the state of the pods. Under Local the node needs a Ready pod of the Service.
func (b *Balancer) isServingNode(node string) bool {
	return b.hasClusterPolicy() || b.canRoute(node, isReady)
}

// syncBackends attaches or detaches each node backendSyncDelay after its desired state has changed.
func (b *Balancer) syncBackends(now time.Time) {
	nodes, _ := b.nodes.List(labels.Everything())
	desired := map[string]bool{}
	for _, node := range nodes {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		desired[node.Name] = !excluded && b.isServingNode(node.Name)
		if b.backends[node.Name] == nil {
			b.backends[node.Name] = &backend{}
		}
	}
	for name, node := range b.backends {
		if node.desired != desired[name] {
			node.desired, node.desiredSince = desired[name], now
		}
		if now.Sub(node.desiredSince) >= backendSyncDelay {
			node.attached, node.healthy = node.desired, node.healthy && node.desired
		}
	}
}

// runHealthChecks probes every backend if the health check interval has elapsed.
func (b *Balancer) runHealthChecks(now time.Time) {
	healthCheck := healthChecks[b.policy]
	if now.Sub(b.lastHealthCheck) < healthCheck.interval {
		return
	}
	b.lastHealthCheck = now
	for name, node := range b.backends {
		if b.hasNode(name) && b.isServingNode(name) {
			node.consecutiveFailures, node.healthy = 0, node.attached
		} else {
			node.consecutiveFailures++
			node.healthy = node.attached && node.healthy && node.consecutiveFailures < healthCheck.unhealthyThreshold
		}
	}
}

// sendRequest selects a healthy backend by round robin. If none is healthy it selects among all attached backends, as
// Google's load balancer does.
func (b *Balancer) sendRequest() {
	names := slices.Sorted(maps.Keys(b.backends))
	attached := slices.DeleteFunc(names, func(name string) bool { return !b.backends[name].attached })
	targets := slices.DeleteFunc(slices.Clone(attached), func(name string) bool { return !b.backends[name].healthy })
	if len(targets) == 0 {
		targets = attached
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests.Sent++
	// A terminating pod fails health checks, but serves requests while it has the Ready condition.
	if len(targets) == 0 || !b.canRoute(targets[b.requests.Sent%len(targets)], hasReadyCondition) {
		b.requests.Failed++
	}
}
