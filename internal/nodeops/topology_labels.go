package nodeops

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// UnblockSpread hides topology labels on cordoned nodes if a hard topology spread keeps pod from being scheduled.
//
// The scheduler counts a cordoned node as a domain, with the pods that remain on it, so the other domains soon exceed
// maxSkew. It ignores a node that lacks the label. Deleting drained nodes would not help, since the last node of a
// domain blocks scheduling before it is empty.
func (m *Marker) UnblockSpread(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName != "" || !strings.Contains(kubestate.GetUnschedulableMessage(pod), "topology spread") {
		return nil
	}
	defer m.patcher.lock()()
	nodes := m.cache.Nodes.List()
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		key := constraint.TopologyKey
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule || key == kubestate.GKEPoolLabel {
			continue
		}
		schedulableDomains := map[string]bool{"": true}
		for _, node := range nodes {
			schedulableDomains[node.Labels[key]] = schedulableDomains[node.Labels[key]] || !node.Spec.Unschedulable
		}
		for _, node := range nodes {
			cordonedByPoolshift := m.isPoolCordoned(node) || node.Annotations[Cordon.annotation] != ""
			if cordonedByPoolshift && !schedulableDomains[node.Labels[key]] {
				if err := m.hideLabel(ctx, node, key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// hideLabel consults hiddenLabels as well as node, since the cache may not show this run's patches yet.
func (m *Marker) hideLabel(ctx context.Context, node *corev1.Node, key string) error {
	if _, isHidden := m.hiddenLabels[node.Name][key]; isHidden {
		return nil
	}
	hidden := map[string]string{key: node.Labels[key]}
	maps.Copy(hidden, kubestate.GetHiddenLabels(node))
	maps.Copy(hidden, m.hiddenLabels[node.Name])
	annotation, _ := json.Marshal(hidden) // A map of strings always marshals.
	err := m.patcher.patchNode(ctx, node.Name, newLabelPatch(map[string]*string{key: nil}, new(string(annotation))))
	if err == nil {
		m.hiddenLabels[node.Name] = hidden
	}
	return err
}

// newLabelPatch merges nodeLabels, and sets HiddenLabelsAnnotation or removes it if annotation is nil.
func newLabelPatch(nodeLabels any, annotation *string) string {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{
		"labels": nodeLabels, "annotations": map[string]*string{kubestate.HiddenLabelsAnnotation: annotation},
	}})
	return string(patch) // Maps of strings always marshal.
}
