package capacity

import (
	"regexp"
	"slices"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
)

// GKETaintEffects maps Kubernetes' names of taint effects to GKE's.
var GKETaintEffects = map[string]string{
	"NoSchedule": "NO_SCHEDULE", "PreferNoSchedule": "PREFER_NO_SCHEDULE", "NoExecute": "NO_EXECUTE",
}

// ParseTaintEffect accepts an effect's name in GKE or in Kubernetes.
func ParseTaintEffect(name string) corev1.TaintEffect {
	for effect, gkeName := range GKETaintEffects {
		if name == gkeName {
			return corev1.TaintEffect(effect)
		}
	}
	return corev1.TaintEffect(name)
}

var (
	// startupTaintKey matches the keys that the autoscaler reserves for startup, and those that DaemonSets commonly use.
	startupTaintKey = regexp.MustCompile(`(?i)^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/|` +
		`^readiness\.k8s\.io/|not-?ready$|uninitialized$`)
	// permanentTaintKey matches the taints that GKE, its autoscaler and a cordon put on a node that has started.
	permanentTaintKey = regexp.MustCompile(`^(nvidia\.com/gpu|google\.com/tpu|kubernetes\.io/arch|` +
		`node\.kubernetes\.io/(os|unschedulable))$|^(sandbox\.gke\.io|cloud\.google\.com)/|ClusterAutoscaler$`)
)

func configuresTaint(pool *container.NodePool, key string) bool {
	return slices.ContainsFunc(pool.Config.Taints, func(taint *container.NodeTaint) bool { return taint.Key == key })
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// isStartupTaint reports whether a DaemonSet will remove a configured taint from each node: its key says so, or it has
// been removed from sample, which is a node of old.
func isStartupTaint(key string, old *container.NodePool, sample *corev1.Node) bool {
	return !hasTaint(sample, key) && (startupTaintKey.MatchString(key) || configuresTaint(old, key))
}

// FindStartupTaint returns the key of a taint that must still be removed from a node of pool before the pods of old can
// run there, or "".
func FindStartupTaint(cache *kubestate.Cache, old, pool *container.NodePool) string {
	oldNodes := cache.ListNodes(old.Name)
	if len(oldNodes) == 0 {
		return ""
	}
	sample, seen := findOldestNode(oldNodes), map[corev1.Taint]bool{}
	for _, node := range cache.ListNodes(pool.Name) {
		for _, taint := range node.Spec.Taints {
			taint.TimeAdded = nil
			isConfiguredPermanently := configuresTaint(pool, taint.Key) && !isStartupTaint(taint.Key, old, sample)
			isPermanent := permanentTaintKey.MatchString(taint.Key) || hasTaint(sample, taint.Key) || isConfiguredPermanently
			if !isPermanent && !seen[taint] && scheduling.HasPodRepelledByTaint(cache, old.Name, taint) {
				return taint.Key
			}
			seen[taint] = true
		}
	}
	return ""
}

// findOldestNode returns the node that is the most likely to have finished starting.
func findOldestNode(nodes []*corev1.Node) *corev1.Node {
	return slices.MinFunc(nodes, func(a, b *corev1.Node) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
}
