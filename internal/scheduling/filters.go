package scheduling

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	corehelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// NewNodeFilter returns a function that reports whether pod's replacement could run on a node, if that were empty.
func NewNodeFilter(cache *kubestate.Cache, pod *corev1.Pod) func(*corev1.Node) bool {
	return newPodInfo(cache, pod).canRunOnNode
}

// ShouldRunOnNode reports whether set creates a pod for node. Its controller tolerates Kubernetes' own taints.
func ShouldRunOnNode(set *appsv1.DaemonSet, node *corev1.Node) bool {
	spec := set.Spec.Template.Spec
	_, isUntolerated := findUntoleratedTaint(spec.Tolerations, node, func(taint *corev1.Taint) bool {
		return IsHardTaint(taint) && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
	matchesName := spec.NodeName == "" || spec.NodeName == node.Name
	return matchesNodeAffinity(spec, node) && !isUntolerated && matchesName
}

// ListDaemonSetsSkippingNode names the DaemonSets that run on pool and would not run on node.
func ListDaemonSetsSkippingNode(cache *kubestate.Cache, pool string, node *corev1.Node) (names []string) {
	for _, set := range cache.ListReadyDaemonSets(pool) {
		if !ShouldRunOnNode(set, node) {
			names = append(names, kubestate.NewWorkload(set, kubestate.KindDaemonSet).String())
		}
	}
	return names
}

// HasPodRepelledByTaint reports whether taint would keep any movable pod of pool off a node.
func HasPodRepelledByTaint(cache *kubestate.Cache, pool string, taint corev1.Taint) bool {
	isRepelled := func(pod *corev1.Pod) bool {
		return kubestate.IsMovable(pod) &&
			!corehelper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
	}
	return IsHardTaint(&taint) && slices.ContainsFunc(cache.ListPodsIn(kubestate.NewPoolScope(pool)), isRepelled)
}

// IsHardTaint reports whether taint forbids scheduling, as opposed to discouraging it.
func IsHardTaint(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }

func matchesNodeAffinity(spec corev1.PodSpec, node *corev1.Node) bool {
	hasAffinity := spec.Affinity != nil && spec.Affinity.NodeAffinity != nil
	if len(spec.NodeSelector) == 0 && !hasAffinity {
		return true
	}
	matches, _ := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node)
	return matches
}

func findUntoleratedTaint(
	tolerations []corev1.Toleration, node *corev1.Node, include func(*corev1.Taint) bool,
) (corev1.Taint, bool) {
	return corehelper.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, tolerations, include, true)
}
