package drain

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
)

// daemonSetFailureTimeout is how long a DaemonSet's pod may fail. Such pods often crash until another one has started.
const daemonSetFailureTimeout = 2 * time.Minute

// FindUnreadyDaemonSet finds a DaemonSet that is healthy on oldPool, and is not Ready on some node of newPool. isFinal
// says that elapsed, the time waited so far, exceeds its limit.
func FindUnreadyDaemonSet(
	cache *kubestate.Cache, oldPool, newPool string, settings plan.Settings, elapsed time.Duration,
) (unready *Failure, isFinal bool) {
	for _, set := range cache.ListReadyDaemonSets(oldPool) {
		workload, podsByNode := kubestate.NewWorkload(set, kubestate.KindDaemonSet), map[string]*corev1.Pod{}
		for _, pod := range cache.ListWorkloadPods(workload) {
			if pod.DeletionTimestamp == nil {
				podsByNode[getTargetNode(pod)] = pod
			}
		}
		for _, node := range cache.ListNodes(newPool) {
			pod := podsByNode[node.Name]
			hasReadyPod := pod != nil && kubestate.IsReady(pod)
			if hasReadyPod || !kubestate.IsKubeletReady(node) || !scheduling.ShouldRunOnNode(set, node) {
				continue
			}
			found := &Failure{Workload: workload, Pool: newPool, Pod: "for " + node.Name, Reason: "not created"}
			limit := settings.GetStartTimeout()
			if pod != nil {
				reason, detail := findContainerFailure(pod)
				if limit += plan.SumProbeTimeouts(pod); reason != "" {
					limit = min(settings.GetStartTimeout(), daemonSetFailureTimeout)
				}
				found.Pod, found.Reason = pod.Name, cmp.Or(reason, "not Ready")
				found.Detail = cmp.Or(detail, kubestate.GetUnschedulableMessage(pod))
			}
			if elapsed > limit {
				return found, true
			}
			unready = cmp.Or(unready, found)
		}
	}
	return unready, false
}

// getTargetNode returns the node for which a DaemonSet created pod. Its affinity names that until it is scheduled.
func getTargetNode(pod *corev1.Pod) string {
	if affinity := pod.Spec.Affinity; pod.Spec.NodeName == "" && affinity != nil && affinity.NodeAffinity != nil {
		required := cmp.Or(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
		for _, term := range required.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				return strings.Join(field.Values, ",")
			}
		}
	}
	return pod.Spec.NodeName
}
