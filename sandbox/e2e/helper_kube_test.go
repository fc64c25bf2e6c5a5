package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// kubeHelper queries and edits the Kubernetes objects of the first cluster.
type kubeHelper struct {
	t     *testing.T
	env   *testenv.Environment
	shell *shellHelper
}

func (h *kubeHelper) getClient() kubernetes.Interface { return h.env.ControlPlane().Client }

func (h *kubeHelper) runKubectl(args ...string) string {
	h.t.Helper()
	return h.shell.runCommand("kubectl", args...)
}

func (h *kubeHelper) applyManifest(manifest string) {
	h.t.Helper()
	h.runKubectl("apply", "-f", h.shell.writeFile("manifest.yaml", []byte(manifest)))
}

func (h *kubeHelper) getField(kind, name, jsonPath string) string {
	h.t.Helper()
	return h.runKubectl("get", kind, name, "-o", "jsonpath={"+jsonPath+"}")
}

// waitForOutput repeats `kubectl args...` until its output contains expected.
func (h *kubeHelper) waitForOutput(expected string, args ...string) {
	h.t.Helper()
	require.NotEmpty(h.t, expected, "every output contains the empty string")
	var output string
	err := pollCondition(h.t.Context(), 500*time.Millisecond, pollTimeout, func() bool {
		output, _ = h.shell.tryCommand("kubectl", args...)
		return strings.Contains(output, expected)
	})
	require.NoError(h.t, err, "waiting until kubectl %v prints %q; last output:\n%s", args, expected, output)
}

// runPlugin runs `kubectl poolshift args...`.
func (h *kubeHelper) runPlugin(args ...string) string {
	h.t.Helper()
	return h.runKubectl(append([]string{"poolshift"}, args...)...)
}

// pluginStatus is the output of `kubectl poolshift status -o json`.
type pluginStatus struct {
	Run, PausedAt string
	Unfinished    bool
	Handovers     []rotationReport
}

func (h *kubeHelper) getPluginStatus() (status pluginStatus) {
	h.t.Helper()
	require.NoError(h.t, json.Unmarshal([]byte(h.runPlugin("status", "-o", "json")), &status))
	return status
}

func (h *kubeHelper) listNodes() []corev1.Node {
	h.t.Helper()
	nodes, err := h.getClient().CoreV1().Nodes().List(h.t.Context(), metav1.ListOptions{})
	require.NoError(h.t, err)
	return nodes.Items
}

func (h *kubeHelper) listPoolNodes(poolName string) []corev1.Node {
	h.t.Helper()
	return slices.DeleteFunc(h.listNodes(), func(node corev1.Node) bool {
		return node.Labels["cloud.google.com/gke-nodepool"] != poolName
	})
}

func (h *kubeHelper) isNodeInPool(nodeName, poolName string) bool {
	h.t.Helper()
	return slices.ContainsFunc(h.listPoolNodes(poolName), func(node corev1.Node) bool { return node.Name == nodeName })
}

// isPoolCordoned reports whether the first node of a pool is cordoned.
func (h *kubeHelper) isPoolCordoned(poolName string) bool {
	h.t.Helper()
	return h.listPoolNodes(poolName)[0].Spec.Unschedulable
}

func (h *kubeHelper) hasCordonedNode() bool {
	h.t.Helper()
	return slices.ContainsFunc(h.listNodes(), func(node corev1.Node) bool { return node.Spec.Unschedulable })
}

// countNodesByZone returns node counts by the zone's suffix, such as "b".
func (h *kubeHelper) countNodesByZone() map[string]int {
	h.t.Helper()
	counts := map[string]int{}
	for _, node := range h.listNodes() {
		counts[strings.TrimPrefix(node.Labels[corev1.LabelTopologyZone], region+"-")]++
	}
	return counts
}

// listPods reads from the simulation's cache, which can lag behind the API server.
func (h *kubeHelper) listPods() []*corev1.Pod { return h.env.ControlPlane().Pods() }

func (h *kubeHelper) listDetachedPods() (names []string) {
	h.t.Helper()
	pods, err := h.getClient().CoreV1().Pods("").List(h.t.Context(), metav1.ListOptions{})
	require.NoError(h.t, err)
	for _, pod := range pods.Items {
		if pod.Annotations[detachedAnnotation] != "" && pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// waitForPodPhase waits until at least count pods with the label kind=kindLabel are in phase.
func (h *kubeHelper) waitForPodPhase(kindLabel string, count int, phase corev1.PodPhase) {
	h.t.Helper()
	waitUntil(h.t, fmt.Sprintf("%d pods with kind=%s are %s", count, kindLabel, phase), func() bool {
		return countMatches(h.listPods(), func(pod *corev1.Pod) bool {
			return pod.Labels["kind"] == kindLabel && pod.Status.Phase == phase
		}) >= count
	})
}

// waitForPodStatus waits until formatPodStatus returns status for a pod of app, and returns that pod.
func (h *kubeHelper) waitForPodStatus(app, status string) (match *corev1.Pod) {
	h.t.Helper()
	waitUntil(h.t, "a pod of "+app+" has status "+status, func() bool {
		for _, pod := range h.listPods() {
			if pod.Labels["app"] == app && pod.DeletionTimestamp == nil && formatPodStatus(pod) == status {
				match = pod
			}
		}
		return match != nil
	})
	return match
}

// formatPodStatus approximates the STATUS column of `kubectl get pods`, but returns "Ready" for a Ready pod.
func formatPodStatus(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.State.Waiting != nil {
			return status.State.Waiting.Reason
		}
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	}) {
		return "Ready"
	}
	return string(pod.Status.Phase)
}

// waitForWorkloadsReady waits until all pods of every workload are Ready.
func (h *kubeHelper) waitForWorkloadsReady() {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), commandTimeout)
	defer cancel()
	require.NoError(h.t, load.WaitUntilHealthy(ctx, h.getClient()))
}

// assertReplicasReady asserts, without waiting, that each app has at least as many Ready pods as replicas.
func (h *kubeHelper) assertReplicasReady(apps ...load.App) {
	h.t.Helper()
	for _, app := range apps {
		statuses := h.runKubectl("get", "pods", "-l", "app="+app.Name,
			"-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
		assert.GreaterOrEqual(h.t, strings.Count(statuses, "True"), app.Replicas, app.Name)
	}
}

// getLease returns Poolshift's Lease, or nil if it does not exist.
func (h *kubeHelper) getLease() *coordinationv1.Lease {
	h.t.Helper()
	leases := h.getClient().CoordinationV1().Leases(metav1.NamespaceSystem)
	lease, err := leases.Get(h.t.Context(), leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(h.t, err)
	return lease
}

// assertNoLeftoverChanges asserts that no node is cordoned, annotated or excluded from load balancers, that no pod is
// detached, and that the Lease does not exist.
func (h *kubeHelper) assertNoLeftoverChanges() {
	h.t.Helper()
	for _, node := range h.listNodes() {
		assert.False(h.t, node.Spec.Unschedulable, "%s is cordoned", node.Name)
		assert.Empty(h.t, node.Annotations, node.Name)
		assert.NotContains(h.t, node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	assert.Empty(h.t, h.listDetachedPods())
	assert.Nil(h.t, h.getLease())
}
