package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
)

// This file finds what prevents a surge although the workload's strategy allows one.

// ChooseDetachLabel returns pod's ReplicaSet and the label whose removal detaches pod from it, or else noSurgeReason.
func ChooseDetachLabel(cache *kubestate.Cache, pod *corev1.Pod) (set *appsv1.ReplicaSet, label, noSurgeReason string) {
	set, ok := cache.GetReplicaSet(pod)
	if !ok {
		return nil, "", "its ReplicaSet no longer exists"
	}
	keys := slices.Sorted(maps.Keys(set.Spec.Selector.MatchLabels))
	if slices.Contains(keys, appsv1.DefaultDeploymentUniqueLabelKey) {
		keys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	} else if len(keys) < 2 {
		return nil, "", "its ReplicaSet selects on a single label"
	}
	// A hash of the template, such as an Argo Rollout's, is the label that other objects are least likely to use.
	slices.SortStableFunc(keys, func(a, b string) int { return strings.Count(b, "hash") - strings.Count(a, "hash") })
	for _, key := range keys {
		user := cache.FindSelectorUser(set.Namespace, key)
		if user == "" {
			return set, key, ""
		}
		noSurgeReason = cmp.Or(noSurgeReason, user+" selects on its label "+key)
	}
	return nil, "", noSurgeReason
}

// ExplainFullQuota names a ResourceQuota that does not allow another pod like pod, or returns "". It ignores quotas
// with scopes, which show only when the API server rejects the replacement.
func ExplainFullQuota(cache *kubestate.Cache, pod *corev1.Pod) string {
	quotas := cache.Quotas.ListIndexed(kubestate.ByNamespace, pod.Namespace)
	if len(quotas) == 0 {
		return ""
	}
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = quantity, quantity
	}
	for name, quantity := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		usage["limits."+name] = quantity
	}
	for _, quota := range quotas {
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		for name, free := range quota.Status.Hard.DeepCopy() {
			free.Sub(quota.Status.Used[name])
			if needed, counted := usage[name]; counted && free.Cmp(needed) < 0 {
				return "ResourceQuota " + quota.Name + " does not allow another pod"
			}
		}
	}
	return ""
}

// ListSelfAntiAffinityKeys returns the topology keys, such as the zone, by which pod must be apart from its own
// replicas. It omits the hostname: the autoscaler can add a node for that, and stopping the old pod would not help.
func ListSelfAntiAffinityKeys(pod *corev1.Pod) (keys []string) {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.TopologyKey != corev1.LabelHostname && kubestate.MatchesSelector(term.LabelSelector, pod) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// ExplainOccupiedDomains returns a reason if the workload's pods, such as pod, have an anti-affinity to each other and
// already occupy every domain.
func ExplainOccupiedDomains(cache *kubestate.Cache, observed Observation, pod *corev1.Pod) string {
	for _, key := range ListSelfAntiAffinityKeys(pod) {
		occupied := map[string]bool{"": true}
		for _, replica := range observed.Pods {
			if node, ok := cache.Nodes.Get("", replica.Node); ok {
				occupied[node.Labels[key]] = true
			}
		}
		canRunOnNode := scheduling.NewNodeFilter(cache, pod)
		isFree := func(node *corev1.Node) bool { return !occupied[node.Labels[key]] && canRunOnNode(copyUncordoned(node)) }
		if len(occupied) > 1 && !slices.ContainsFunc(cache.Nodes.List(), isFree) {
			return FormatAntiAffinityReason(key)
		}
	}
	return ""
}

func copyUncordoned(node *corev1.Node) *corev1.Node {
	uncordoned := *node
	uncordoned.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeUnschedulable
	})
	return &uncordoned
}

// FormatAntiAffinityReason is the NoSurgeReason of a workload whose pods occupy every domain of topologyKey.
func FormatAntiAffinityReason(topologyKey string) string {
	return "its anti-affinity by " + topologyKey + " leaves no node for an extra pod"
}
