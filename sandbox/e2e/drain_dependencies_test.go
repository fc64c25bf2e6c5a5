package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/pki"
)

func TestDrainWaitsForRunningJobs(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	formatJob := func(name, spec string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {%s,
  template: {metadata: {labels: {kind: work}}, spec: {restartPolicy: Never, containers: [{name: c, image: app}]}}}}
---
`, name, spec)
	}
	s.kube.runKubectl("create", "configmap", "runners")
	const failOnDisruption = "podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: DisruptionTarget}]}]}"
	ownerUID := s.kube.getField("configmap", "runners", ".metadata.uid")
	s.kube.applyManifest(formatJob("migrate", "backoffLimit: 0") + formatJob("report", "backoffLimit: 3") +
		formatJob("strict", failOnDisruption) + fmt.Sprintf(`
{apiVersion: v1, kind: Pod, metadata: {name: runner, labels: {kind: work},
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: runners, uid: %s, controller: true}]},
  spec: {restartPolicy: Never, containers: [{name: c, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stuck, labels: {kind: work}, finalizers: [example.com/keep]},
  spec: {containers: [{name: c, image: app}]}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@yearly", jobTemplate: {spec: {
  template: {metadata: {labels: {kind: nightly}},
    spec: {restartPolicy: Never, containers: [{name: c, image: finish}]}}}}}}`, ownerUID))
	s.kube.waitForPodPhase("work", 5, corev1.PodRunning)
	s.kube.runKubectl("delete", "pod", "stuck", "--wait=false")
	tracker := s.kube.deployServices(databaseApp)
	assertJobsUndisturbed := func(names ...string) {
		for _, name := range names {
			job, err := s.kube.getClient().BatchV1().Jobs(load.Namespace).Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.EqualValues(t, 1, job.Status.Active, name)
			assert.Zero(t, job.Status.Failed, name)
		}
	}

	s.kube.runKubectl("annotate", "namespace", "default", "poolshift.io/move=drain")
	s.setPools(formatWebPool("b", "drain: {timeout: 40s}"))
	s.pulumi.requirePreviewError(`poolshift.io/move on Namespace default is "drain"`)
	s.kube.runKubectl("annotate", "namespace", "default", "poolshift.io/move-")
	s.shell.setEnv("HOSTNAME", "runner")
	s.pulumi.requireUpError("no pool has been created", "this process seems to run in pod default/runner")
	s.shell.setEnv("HOSTNAME", "")
	_, waitReport, _ := strings.Cut(s.pulumi.runPreview(), "have work in progress")
	requireOutputContains(t, waitReport, "Job default/migrate: for a pod that would fail its Job",
		"Job default/strict: for a pod that would fail its Job",
		"ConfigMap default/runners: for a pod that would lose its work", "Job default/report: for half of drain.timeout")

	update := s.pulumi.startUp()
	update.waitForOutput("waiting for a pod that would")
	s.kube.runKubectl("create", "job", "now", "--from=cronjob/nightly")
	s.kube.waitForPodPhase("nightly", 1, corev1.PodSucceeded)
	nodeName := s.kube.getField("pod", "-lkind=nightly", ".items[0].spec.nodeName")
	assert.True(t, s.kube.isNodeInPool(nodeName, s.cloud.listPools("web")[1].Name),
		"a Job that starts during the drain runs on the successor, not on %s", nodeName)
	assertJobsUndisturbed("migrate", "strict", "report")
	assertNoEndpointLoss(t, tracker, databaseApp)

	s.kube.runKubectl("delete", "pod", "runner")
	s.kube.runKubectl("delete", "job", "migrate")
	s.kube.runKubectl("annotate", "job", "strict", "poolshift.io/move=evict")
	update.requireSuccess()
	requireOutputContains(t, update.output.String(), "default/report: waiting for its work to finish")
	waitUntil(t, "the Job report has a failed pod", func() bool {
		return s.kube.getField("job", "report", ".status.failed") == "1"
	})
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
}

func TestDrainWaitsForDaemonSetsAndStartupTaints(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.kube.applyManifest(formatDaemonSet("storage"))
	observer := s.kube.deployApps(frontendApp)
	s.kube.waitForWorkloadsReady()
	require.NoError(t, s.env.Cloud.LimitPodFaults("storage"))
	s.cloud.setFault(cloud.PodsNeverStart, true)
	s.setPools(formatWebPool("b", "drain: {startTimeout: 3s}"))
	s.pulumi.requireUpError("DaemonSet default/storage does not run on web-", "ImagePullBackOff")
	assert.Zero(t, observer.Record().Scheduled["front"])

	s.cloud.setFault(cloud.PodsNeverStart, false)
	s.setPools(formatWebPool("b"))
	s.pulumi.runUp()
	observer.Reset()
	const taint = "startup-taint.cluster-autoscaler.kubernetes.io/mesh"
	s.setPools(formatWebPool("c", "taints: [{key: "+taint+", effect: NoSchedule}]"))
	update := s.pulumi.startUp()
	update.waitForOutput("waiting for the startup taint " + taint)
	assert.Zero(t, observer.Record().FirstCordonAt)
	s.kube.runKubectl("taint", "nodes", "-l", "cloud.google.com/gke-nodepool="+s.cloud.listPools("web")[1].Name, taint+"-")
	update.requireSuccess()
	assertMinReadyPods(t, observer, map[string]int{"front": 4})
}

// isDisruptedDuringOutage reports whether workload got a new pod, or lost a Ready one, while service had no ready
// endpoint.
func isDisruptedDuringOutage(service, workload load.History) bool {
	for i := 1; i < len(workload); i++ {
		nextIndex := slices.IndexFunc(service, func(count load.ReadinessCount) bool {
			return count.Time.After(workload[i].Time)
		})
		isDisrupted := workload[i].Total > workload[i-1].Total || workload[i].Ready < workload[i-1].Ready
		if isDisrupted && nextIndex > 0 && service[nextIndex-1].Ready == 0 {
			return true
		}
	}
	return false
}

func TestWebhookBackendMovesLastAndOperatorHandlesEviction(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	// Like Strimzi's operator, this webhook deletes a pod itself when it receives an eviction request for it.
	operator := s.env.Cloud.Authority.StartServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		if strings.HasPrefix(review.Request.Name, "kafka-") {
			pods := s.kube.getClient().CoreV1().Pods(load.Namespace)
			assert.NoError(t, pods.Delete(r.Context(), review.Request.Name, metav1.DeleteOptions{}))
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		cloud.WriteJSON(w, http.StatusOK, review)
	}))
	defer pki.StopServer(operator)
	caBundle, err := json.Marshal(s.env.Cloud.Authority.PEM())
	require.NoError(t, err)
	injector := load.App{Name: "injector", Replicas: 1, Recreate: true}
	kafka := load.App{Name: "kafka", Replicas: 2, Stateful: true, MaxUnavailable: "0"}
	otherApps := append(load.NewNumberedApps(3, cacheApp), frontendApp)
	tracker := s.kube.deployServices(append(otherApps, injector, kafka)...)
	formatWebhook := func(kind, name, resource, extraFields string) string {
		return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration,
  metadata: {name: %s}, webhooks: [{name: %[2]s.example.com, sideEffects: None, admissionReviewVersions: [v1],
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [%s]}], %s}]}`,
			kind, name, resource, extraFields)
	}
	const injectorClientConfig = "clientConfig: {service: {namespace: default, name: injector}}"
	s.kube.applyManifest(formatWebhook("Validating", "drain", "pods/eviction",
		fmt.Sprintf("clientConfig: {url: %q, caBundle: %s}", operator.URL, caBundle)))
	s.kube.applyManifest(formatWebhook("Mutating", "inject", "pods", injectorClientConfig))

	s.setPools(formatWebPool("b"))
	requireOutputContains(t, s.pulumi.runPreview(), "default/injector: it would wait for a second replica",
		"unless an operator moves its pods")
	s.kube.applyManifest(formatWebhook("Mutating", "inject", "pods", injectorClientConfig+", failurePolicy: Ignore"))
	requireOutputContains(t, s.pulumi.runUp(), "it serves the webhook inject.example.com, so it moves last and alone")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	waitForEndpoints(t, tracker, injector, kafka)
	assert.Equal(t, []int{0, 1},
		[]int{getEndpointHistory(tracker, "injector").MinReady(), getEndpointHistory(tracker, "kafka").MinReady()})
	for _, app := range otherApps {
		history := tracker.Histories()["Deployment default/"+app.Name]
		assert.False(t, isDisruptedDuringOutage(getEndpointHistory(tracker, "injector"), history), app.Name)
	}
}
