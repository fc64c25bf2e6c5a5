package plan

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// dnsService is the name of the cluster's DNS Service in kube-system, whichever server is behind it.
const dnsService = "kube-dns"

// StartupDependency is a service of a workload that other pods need in order to start.
type StartupDependency struct {
	// Description is empty if the workload has no such service.
	Description string
	// RejectsOwnPods says that no pod can be created while the workload is down, not even its own replacement.
	RejectsOwnPods bool
}

func findStartupDependency(cache *kubestate.Cache, pod *corev1.Pod) (dependency StartupDependency) {
	isBackend := func(namespace, name string) bool {
		service, ok := cache.Services.Get(namespace, name)
		return ok && kubestate.IsBackend(pod, service)
	}
	if isBackend(metav1.NamespaceSystem, dnsService) {
		dependency.Description = "the cluster's DNS"
	}
	for _, hook := range listWebhooks(cache) {
		service := hook.ClientConfig.Service
		if service == nil || !interceptsCreate(hook, "pods", "pods/*", "*", "*/*") ||
			!isBackend(service.Namespace, service.Name) {
			continue
		}
		dependency.Description = "the webhook " + hook.Name
		if ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail && len(hook.MatchConditions) == 0 &&
			coversNamespace(cache, hook, pod.Namespace) && kubestate.MatchesSelector(hook.ObjectSelector, pod) {
			return StartupDependency{dependency.Description, true}
		}
	}
	return dependency
}

// hasEvictionWebhook reports whether a webhook sees the evictions in namespace.
func hasEvictionWebhook(cache *kubestate.Cache, namespace string) bool {
	return slices.ContainsFunc(listWebhooks(cache), func(hook admissionv1.ValidatingWebhook) bool {
		return interceptsCreate(hook, "pods/eviction") && coversNamespace(cache, hook, namespace)
	})
}

// listWebhooks converts the mutating webhooks to the validating type, which has every field that is read here.
func listWebhooks(cache *kubestate.Cache) (hooks []admissionv1.ValidatingWebhook) {
	for _, configuration := range cache.ValidatingWebhooks.List() {
		hooks = append(hooks, configuration.Webhooks...)
	}
	for _, configuration := range cache.MutatingWebhooks.List() {
		for _, hook := range configuration.Webhooks {
			hooks = append(hooks, admissionv1.ValidatingWebhook{
				Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
				NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
				MatchConditions: hook.MatchConditions,
			})
		}
	}
	return hooks
}

// interceptsCreate reports whether hook is called for the creation of a core resource that one of patterns names.
func interceptsCreate(hook admissionv1.ValidatingWebhook, patterns ...string) bool {
	return slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return containsAny(rule.Operations, admissionv1.Create, admissionv1.OperationAll) &&
			containsAny(rule.APIGroups, "", "*") && containsAny(rule.Resources, patterns...)
	})
}

func coversNamespace(cache *kubestate.Cache, hook admissionv1.ValidatingWebhook, name string) bool {
	namespace, ok := cache.Namespaces.Get("", name)
	return ok && kubestate.MatchesSelector(hook.NamespaceSelector, namespace)
}

func containsAny[T comparable](list []T, values ...T) bool {
	return slices.ContainsFunc(values, func(value T) bool { return slices.Contains(list, value) })
}
