package kubestate

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// anyNamespace replaces the namespace in the index key of a selector that applies beyond its own.
const anyNamespace = "*"

// MatchesSelector reports whether selector is valid and matches the labels of object.
func MatchesSelector(selector *metav1.LabelSelector, object metav1.Object) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(object.GetLabels()))
}

// FindSelectorUser names an object that may select the pods of namespace by label, or returns "".
func (c *Cache) FindSelectorUser(namespace, label string) string {
	key := namespace + "/" + label
	if services := c.Services.ListIndexed(bySelector, key); len(services) > 0 {
		return "Service " + services[0].Name
	}
	if pdbs := c.PDBs.ListIndexed(bySelector, key); len(pdbs) > 0 {
		return "PodDisruptionBudget " + pdbs[0].Name
	}
	for _, key := range []string{key, anyNamespace + "/" + label} {
		if policies := c.NetworkPolicies.ListIndexed(bySelector, key); len(policies) > 0 {
			return "NetworkPolicy " + policies[0].Name
		}
	}
	return ""
}

func listSelectorKeys(namespace string, selector *metav1.LabelSelector) (keys []string) {
	if selector == nil {
		return nil
	}
	for label := range selector.MatchLabels {
		keys = append(keys, namespace+"/"+label)
	}
	for _, expression := range selector.MatchExpressions {
		keys = append(keys, namespace+"/"+expression.Key)
	}
	return keys
}

func listPDBSelectorKeys(pdb *policyv1.PodDisruptionBudget) []string {
	return listSelectorKeys(pdb.Namespace, pdb.Spec.Selector)
}

func listServiceSelectorKeys(service *corev1.Service) []string {
	return listSelectorKeys(service.Namespace, &metav1.LabelSelector{MatchLabels: service.Spec.Selector})
}

func listPolicySelectorKeys(policy *networkingv1.NetworkPolicy) []string {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	keys := listSelectorKeys(policy.Namespace, &policy.Spec.PodSelector)
	for _, peer := range peers {
		namespace := policy.Namespace
		if peer.NamespaceSelector != nil {
			namespace = anyNamespace
		}
		keys = append(keys, listSelectorKeys(namespace, peer.PodSelector)...)
	}
	return keys
}
