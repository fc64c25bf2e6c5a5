package kubestate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func listLoadBalancerKeys(service *corev1.Service) []string {
	switch {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer && service.Spec.Type != corev1.ServiceTypeNodePort:
		return nil
	case service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal:
		return []string{anyNamespace, service.Namespace}
	}
	return []string{anyNamespace}
}

// HasLoadBalancers reports whether any Service receives traffic through the nodes.
func (c *Cache) HasLoadBalancers() bool {
	return len(c.Services.ListIndexed(byLoadBalancer, anyNamespace)) > 0
}

// ListLocalServices returns the Services whose external traffic reaches pod only through its own node.
func (c *Cache) ListLocalServices(pod *corev1.Pod) []*corev1.Service {
	return slices.DeleteFunc(c.Services.ListIndexed(byLoadBalancer, pod.Namespace), func(service *corev1.Service) bool {
		return !IsBackend(pod, service)
	})
}

// IsBackend reports whether service selects pod.
func IsBackend(pod *corev1.Pod, service *corev1.Service) bool {
	return pod.Namespace == service.Namespace && len(service.Spec.Selector) > 0 &&
		labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}
