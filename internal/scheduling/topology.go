package scheduling

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// This file models the constraints between pods: required affinity, required anti-affinity and hard topology spread.

// podGroup is the pods that a constraint selects, with that constraint's topology key.
type podGroup struct {
	topologyKey      string
	selector         labels.Selector
	matchesNamespace func(string) bool
}

// spreadConstraint is a topology spread constraint with DoNotSchedule.
type spreadConstraint struct {
	group               *podGroup
	maxSkew, minDomains int
	// isEligibleNode reports whether a node is part of a domain.
	isEligibleNode func(*corev1.Node) bool
}

// constraints holds a pod's own constraints, and the groups that it is a member of.
type constraints struct {
	affinities, antiAffinities, memberships []*podGroup
	spreads                                 []spreadConstraint
}

// podGroupIndex holds one podGroup for each distinct term, and finds a pod's groups without testing them all.
type podGroupIndex struct {
	cache  *kubestate.Cache
	byTerm map[string]*podGroup
	// byLabel lists each group under one label that it requires, or under "" if there is none.
	byLabel map[string][]*podGroup
}

func newPodGroupIndex(cache *kubestate.Cache) *podGroupIndex {
	return &podGroupIndex{cache: cache, byTerm: map[string]*podGroup{}, byLabel: map[string][]*podGroup{}}
}

func (index *podGroupIndex) getOrCreateGroup(pod *corev1.Pod, term corev1.PodAffinityTerm) *podGroup {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{pod.Namespace}
	}
	if term.LabelSelector != nil && len(term.MatchLabelKeys) > 0 {
		term.LabelSelector = term.LabelSelector.DeepCopy()
		for _, key := range term.MatchLabelKeys {
			if value, ok := pod.Labels[key]; ok {
				metav1.AddLabelToSelector(term.LabelSelector, key, value)
			}
		}
	}
	termKey := fmt.Sprint(term.TopologyKey, term.Namespaces, term.LabelSelector, term.NamespaceSelector)
	if known := index.byTerm[termKey]; known != nil {
		return known
	}
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		selector = labels.Nothing()
	}
	group := &podGroup{term.TopologyKey, selector, func(name string) bool {
		if slices.Contains(term.Namespaces, name) {
			return true
		}
		namespace, exists := index.cache.Namespaces.Get("", name)
		return exists && kubestate.MatchesSelector(term.NamespaceSelector, namespace)
	}}
	requiredLabel := ""
	if term.LabelSelector != nil && len(term.LabelSelector.MatchLabels) > 0 {
		key := slices.Min(slices.Collect(maps.Keys(term.LabelSelector.MatchLabels)))
		requiredLabel = key + "=" + term.LabelSelector.MatchLabels[key]
	}
	index.byTerm[termKey], index.byLabel[requiredLabel] = group, append(index.byLabel[requiredLabel], group)
	return group
}

// parseConstraints leaves out pod's memberships, which are known only once every pod's constraints are parsed.
func (index *podGroupIndex) parseConstraints(pod *corev1.Pod) (parsed constraints) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			parsed.affinities = append(parsed.affinities, index.getOrCreateGroup(pod, term))
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			parsed.antiAffinities = append(parsed.antiAffinities, index.getOrCreateGroup(pod, term))
		}
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			group := index.getOrCreateGroup(pod, corev1.PodAffinityTerm{
				TopologyKey: spread.TopologyKey, LabelSelector: spread.LabelSelector, MatchLabelKeys: spread.MatchLabelKeys,
			})
			parsed.spreads = append(parsed.spreads, newSpreadConstraint(group, pod, spread))
		}
	}
	return parsed
}

func newSpreadConstraint(group *podGroup, pod *corev1.Pod, spread corev1.TopologySpreadConstraint) spreadConstraint {
	ignoresAffinity := ptr.Deref(spread.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore
	honorsTaints := ptr.Deref(spread.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor
	return spreadConstraint{
		group: group, maxSkew: int(spread.MaxSkew), minDomains: int(ptr.Deref(spread.MinDomains, 0)),
		isEligibleNode: func(node *corev1.Node) bool {
			if _, isUntolerated := findUntoleratedTaint(pod.Spec.Tolerations, node, IsHardTaint); isUntolerated && honorsTaints {
				return false
			}
			return ignoresAffinity || matchesNodeAffinity(pod.Spec, node)
		},
	}
}

func (index *podGroupIndex) listMemberships(pod *corev1.Pod) []*podGroup {
	candidates := slices.Clone(index.byLabel[""])
	for key, value := range pod.Labels {
		candidates = append(candidates, index.byLabel[key+"="+value]...)
	}
	return slices.DeleteFunc(candidates, func(group *podGroup) bool {
		return !group.matchesNamespace(pod.Namespace) || !group.selector.Matches(labels.Set(pod.Labels))
	})
}

// groupDomain is a podGroup within one topology domain.
type groupDomain struct {
	group *podGroup
	value string
}

// topologyCounts counts, by domain, each group's members and the pods that have an anti-affinity to it.
type topologyCounts struct {
	members, antiAffinityPods map[groupDomain]int
	// hasMembers holds the groups that have a member in any domain.
	hasMembers map[*podGroup]bool
}

func newTopologyCounts() topologyCounts {
	return topologyCounts{map[groupDomain]int{}, map[groupDomain]int{}, map[*podGroup]bool{}}
}

func (c topologyCounts) clone() topologyCounts {
	return topologyCounts{maps.Clone(c.members), maps.Clone(c.antiAffinityPods), maps.Clone(c.hasMembers)}
}

func (c topologyCounts) addPod(pod constraints, node *nodeInfo) {
	for _, group := range pod.memberships {
		if domain, ok := node.getDomain(group); ok {
			c.members[domain]++
			c.hasMembers[group] = true
		}
	}
	for _, group := range pod.antiAffinities {
		if domain, ok := node.getDomain(group); ok {
			c.antiAffinityPods[domain]++
		}
	}
}

// explainViolation says which constraint keeps pod off node, or returns "". minCounts has, for each of pod's spread
// constraints, the lowest pod count of any domain.
func (c topologyCounts) explainViolation(pod constraints, node *nodeInfo, minCounts []int) string {
	isCountedIn := func(counts map[groupDomain]int) func(*podGroup) bool {
		return func(group *podGroup) bool {
			domain, ok := node.getDomain(group)
			return ok && counts[domain] > 0
		}
	}
	if slices.ContainsFunc(pod.antiAffinities, isCountedIn(c.members)) ||
		slices.ContainsFunc(pod.memberships, isCountedIn(c.antiAffinityPods)) {
		return "anti-affinity leaves no node for all its pods"
	}
	for _, group := range pod.affinities {
		// The first pod of a group that has an affinity to itself can be scheduled anywhere.
		isFirstMember := !c.hasMembers[group] && slices.Contains(pod.memberships, group)
		if !isCountedIn(c.members)(group) && !isFirstMember {
			return "insufficient capacity beside the pods that it has an affinity for"
		}
	}
	for i, spread := range pod.spreads {
		domain, ok := node.getDomain(spread.group)
		count := c.members[domain]
		if slices.Contains(pod.memberships, spread.group) {
			count++
		}
		if !ok || count-minCounts[i] > spread.maxSkew {
			return "its topology spread by " + spread.group.topologyKey + " cannot be satisfied"
		}
	}
	return ""
}

func (c topologyCounts) getMinDomainCount(spread spreadConstraint, nodes []*nodeInfo) int {
	domains := map[groupDomain]int{}
	for _, node := range nodes {
		if domain, ok := node.getDomain(spread.group); ok && spread.isEligibleNode(node.node) {
			domains[domain] = c.members[domain]
		}
	}
	if len(domains) < max(1, spread.minDomains) {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(domains)))
}
