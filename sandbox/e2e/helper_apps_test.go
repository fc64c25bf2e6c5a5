package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
)

var (
	frontendApp = load.App{Name: "front", Replicas: 4}
	databaseApp = load.App{Name: "db", Replicas: 1, Stateful: true}
	cacheApp    = load.App{Name: "cache", Replicas: 1, Recreate: true}
)

// dataClaimManifest is a ReadWriteOnce claim for withVolumeClaim("data").
const dataClaimManifest = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`

// formatDaemonSet returns the manifest of a DaemonSet whose pods have the label app=name.
func formatDaemonSet(name string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %[1]s},
  spec: {selector: {matchLabels: {app: %[1]s}},
    template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: app}]}}}}`, name)
}

// podOption edits a pod template. It is the type of load.App's Edit.
type podOption = func(*corev1.PodTemplateSpec)

func withNodeSelector(key, value string) podOption {
	return func(template *corev1.PodTemplateSpec) { template.Spec.NodeSelector = map[string]string{key: value} }
}

func withPool(key string) podOption { return withNodeSelector("poolshift.io/pool", key) }

func withAnnotation(key, value string) podOption {
	return func(template *corev1.PodTemplateSpec) { template.Annotations = map[string]string{key: value} }
}

// withStartTime sets how long the simulated kubelet takes to make the pod Ready.
func withStartTime(duration string) podOption { return withAnnotation(kube.StartAnnotation, duration) }

func withVolumeClaim(claimName string) podOption {
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.Volumes = []corev1.Volume{
			{Name: "data", PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName}},
		}
	}
}

// withOldNodeAffinity adds a preferred affinity for nodes that have the label "old".
func withOldNodeAffinity(template *corev1.PodTemplateSpec) {
	hasOldLabel := corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "old", Operator: corev1.NodeSelectorOpExists}},
	}
	template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: hasOldLabel},
		},
	}}
}

// createApp creates an app with one replica on a pool, and does not wait for it.
func (h *kubeHelper) createApp(name, poolKey string, options ...podOption) {
	h.t.Helper()
	app := load.App{Name: name, Replicas: 1, Edit: func(template *corev1.PodTemplateSpec) {
		withPool(poolKey)(template)
		for _, applyOption := range options {
			applyOption(template)
		}
	}}
	require.NoError(h.t, app.Create(h.t.Context(), h.getClient()))
}

// deployApps creates apps, waits until they are Ready, and returns an observer of their pods.
func (h *kubeHelper) deployApps(apps ...load.App) *load.Observer {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	defer time.AfterFunc(commandTimeout, cancel).Stop()
	h.t.Cleanup(cancel)
	observer, err := load.StartObserver(ctx, h.getClient(), apps...)
	require.NoError(h.t, err)
	// The status of a PodDisruptionBudget lags behind its pods.
	waitUntil(h.t, "every PodDisruptionBudget counts all its pods as healthy", func() bool {
		pdbs, err := h.getClient().PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(pdbs.Items, func(pdb policyv1.PodDisruptionBudget) bool {
			return pdb.Status.ExpectedPods == 0 || pdb.Status.CurrentHealthy < pdb.Status.ExpectedPods
		})
	})
	return observer
}

// deployServices deploys apps with one Service each, and returns a tracker of their pods and ready endpoints.
func (h *kubeHelper) deployServices(apps ...load.App) *load.ReadinessTracker {
	h.t.Helper()
	h.deployApps(apps...)
	for _, app := range apps {
		_, err := h.getClient().CoreV1().Services(load.Namespace).Create(h.t.Context(), &corev1.Service{
			Name: app.Name,
			Spec: corev1.ServiceSpec{Selector: app.Selector().MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		require.NoError(h.t, err)
	}
	tracker := h.startReadinessTracker()
	waitForEndpoints(h.t, tracker, apps...)
	tracker.Reset()
	return tracker
}

// startReadinessTracker starts tracking once every endpoint is ready, because endpoints lag behind their pods.
func (h *kubeHelper) startReadinessTracker() *load.ReadinessTracker {
	h.t.Helper()
	tracker, err := load.StartReadinessTracker(h.t.Context(), h.getClient())
	require.NoError(h.t, err)
	waitUntil(h.t, "every endpoint is ready", func() bool {
		for name, history := range tracker.Histories() {
			if strings.HasPrefix(name, "Service ") && history.Last().Ready < history.Last().Total {
				return false
			}
		}
		return true
	})
	tracker.Reset()
	return tracker
}

func getEndpointHistory(tracker *load.ReadinessTracker, app string) load.History {
	return tracker.Histories()["Service default/"+app]
}

// waitForEndpoints waits until each app has as many ready endpoints as replicas.
func waitForEndpoints(t *testing.T, tracker *load.ReadinessTracker, apps ...load.App) {
	t.Helper()
	for _, app := range apps {
		waitUntil(t, app.Name+" has a ready endpoint for each replica", func() bool {
			history := getEndpointHistory(tracker, app.Name)
			return history != nil && history.Last().Ready == app.Replicas
		})
	}
}

// assertNoEndpointLoss asserts that no app has had fewer ready endpoints than replicas.
func assertNoEndpointLoss(t *testing.T, tracker *load.ReadinessTracker, apps ...load.App) {
	t.Helper()
	for _, app := range apps {
		assert.Equal(t, app.Replicas, getEndpointHistory(tracker, app.Name).MinReady(), "ready endpoints of %s", app.Name)
	}
}

// assertMinReadyPods asserts that no app has had fewer Ready pods than its entry in minimums.
func assertMinReadyPods(t *testing.T, observer *load.Observer, minimums map[string]int) {
	t.Helper()
	for app, minimum := range minimums {
		assert.GreaterOrEqual(t, observer.Record().MinReady(app), minimum, "Ready pods of %s", app)
	}
}
