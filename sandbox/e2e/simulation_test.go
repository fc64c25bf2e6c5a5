package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// The other tests depend on the simulation, so this one verifies its documented behaviour. It runs no Pulumi program.
func TestSimulation(t *testing.T) {
	t.Parallel()
	s := startStack(t, testenv.FormatAttachedStackFile(region, ""))
	s.cloud.addLabeledPool("old", "e2-standard-4")
	// The controllers are slow, so their objects are created first.
	s.kube.applyManifest(controllerManifests)
	s.kube.runKubectl("delete", "pod", "unplaced", "--wait=false")
	for _, subtest := range []struct {
		name string
		run  func(*stack)
	}{
		{"pod start stages", testPodStartStages},
		{"pods never start", testPodsNeverStartFault},
		{"pods crash later", testPodsCrashLaterFault},
		{"control plane outage", testControlPlaneOutageFault},
		{"tokens", testTokenExpiry},
		{"volumes", testVolumeZonesAndTypes},
		{"tracker", testReadinessTracker},
		{"controllers", testControllers},
	} {
		t.Run(subtest.name, func(t *testing.T) { subtest.run(newStack(t, s.env)) })
	}
}

func testPodStartStages(s *stack) {
	watch, err := s.kube.getClient().CoreV1().Pods(load.Namespace).Watch(s.t.Context(),
		metav1.ListOptions{LabelSelector: "app=slow", ResourceVersion: "0"})
	require.NoError(s.t, err)
	defer watch.Stop()
	s.kube.createApp("slow", "old", withStartTime("4s"))
	s.kube.createApp("typo", "old", withStartTime("soon"))
	s.kube.createApp("probed", "old", func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			InitialDelaySeconds: 3, Exec: &corev1.ExecAction{Command: []string{"true"}},
		}
	})
	var statuses []string
	for event := range watch.ResultChan() {
		if state := formatPodStatus(event.Object.(*corev1.Pod)); state != "Pending" {
			statuses = append(statuses, state)
		}
		if slices.Contains(statuses, "Ready") {
			break
		}
	}
	assert.Equal(s.t, []string{"ContainerCreating", "Running", "Ready"}, statuses, "one write for each stage")
	for app, minStartTime := range map[string]time.Duration{"slow": 4 * time.Second, "probed": 3 * time.Second} {
		status := s.kube.waitForPodStatus(app, "Ready").Status
		index := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		ready := status.Conditions[index]
		assert.GreaterOrEqual(s.t, ready.LastTransitionTime.Sub(status.StartTime.Time), minStartTime, app)
	}
	invalid := s.kube.waitForPodStatus("typo", "CreateContainerConfigError")
	requireOutputContains(s.t, invalid.Status.ContainerStatuses[0].State.Waiting.Message, kube.StartAnnotation)
}

func testPodsNeverStartFault(s *stack) {
	s.cloud.setFault(cloud.PodsNeverStart, true)
	s.cloud.addLabeledPool("no-pull", "e2-standard-4")
	s.cloud.setFault(cloud.PodsNeverStart, true) // Enabling it again has no effect.
	s.kube.createApp("stuck", "no-pull")
	s.kube.createApp("stuck-in-init", "no-pull", func(template *corev1.PodTemplateSpec) {
		template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "setup"}}
	})
	s.kube.createApp("on-old", "old")
	s.kube.applyManifest(`
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: daemon}},
  template: {metadata: {labels: {app: daemon}},
    spec: {nodeSelector: {poolshift.io/pool: no-pull}, containers: [{name: c, image: app}]}}}}`)
	stuck := s.kube.waitForPodStatus("stuck", "ImagePullBackOff")
	assert.Equal(s.t, corev1.PodPending, stuck.Status.Phase)
	requireOutputContains(s.t, stuck.Status.ContainerStatuses[0].State.Waiting.Message,
		`Back-off pulling image "app": ErrImagePull: `)
	stuckInInit := s.kube.waitForPodStatus("stuck-in-init", "ImagePullBackOff")
	assert.Equal(s.t, "PodInitializing", stuckInInit.Status.ContainerStatuses[0].State.Waiting.Reason)
	s.kube.waitForPodStatus("on-old", "Ready")
	s.kube.waitForPodStatus("daemon", "Ready")

	require.NoError(s.t, s.env.Cloud.LimitPodFaults("agent"))
	assert.Equal(s.t, stuck.UID, s.kube.waitForPodStatus("stuck", "Ready").UID)
	s.kube.waitForPodStatus("stuck-in-init", "Ready")
	s.kube.runKubectl("delete", "pods", "--selector=app=daemon")
	s.kube.waitForPodStatus("daemon", "ImagePullBackOff")
	s.cloud.setFault(cloud.PodsNeverStart, false)
	s.kube.waitForPodStatus("daemon", "Ready")
}

func testPodsCrashLaterFault(s *stack) {
	const faultPath = "faults/" + cloud.PodsCrashLater + "/on?workload=unstable"
	require.NoError(s.t, cloud.CallControlAPI(s.env.Cloud.URL(), "POST", faultPath, new(any)))
	s.cloud.addLabeledPool("crashing", "e2-standard-4")
	s.kube.createApp("healthy", "crashing")
	s.kube.waitForPodStatus("healthy", "Ready")
	s.kube.createApp("unstable", "crashing")
	first := s.kube.waitForPodStatus("unstable", "Ready")
	crashed := s.kube.waitForPodStatus("unstable", "CrashLoopBackOff").Status.ContainerStatuses[0]
	expectedMessage := fmt.Sprintf("back-off 10s restarting failed container=app pod=%s_default(%s)", first.Name,
		first.UID)
	assert.Equal(s.t, expectedMessage, crashed.State.Waiting.Message)
	assert.Equal(s.t, []int32{1, 1}, []int32{crashed.RestartCount, crashed.LastTerminationState.Terminated.ExitCode})
	assert.Zero(s.t, s.kube.waitForPodStatus("healthy", "Ready").Status.ContainerStatuses[0].RestartCount)
	s.cloud.setFault(cloud.PodsCrashLater, false)
	assert.EqualValues(s.t, 2, s.kube.waitForPodStatus("unstable", "Ready").Status.ContainerStatuses[0].RestartCount)
}

// sendRequest sends a request as a program in the sandbox would: through its proxy, which reaches only the simulation.
func sendRequest(s *stack, method, address, token, form string) (*http.Response, error) {
	proxy, err := url.Parse(s.env.Cloud.URL())
	require.NoError(s.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.env.Cloud.Authority.PEM())
	request, err := http.NewRequestWithContext(s.t.Context(), method, "https://"+address, strings.NewReader(form))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return (&http.Client{Timeout: commandTimeout, Transport: &http.Transport{
		Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		DisableKeepAlives: true,
	}}).Do(request)
}

// requestJSON sends a request, and returns the status code and the decoded body.
func requestJSON(s *stack, method, address, token, form string) (code int, body map[string]any) {
	s.t.Helper()
	response, err := sendRequest(s, method, address, token, form)
	require.NoError(s.t, err)
	require.NoError(s.t, json.NewDecoder(response.Body).Decode(&body))
	require.NoError(s.t, response.Body.Close())
	return response.StatusCode, body
}

func getNodesAddress(s *stack) string {
	return s.cloud.getCluster().ControlPlaneEndpointsConfig.DnsEndpointConfig.Endpoint + "/api/v1/nodes"
}

func testControlPlaneOutageFault(s *stack) {
	watch, err := sendRequest(s, "GET", getNodesAddress(s)+"?watch=true&resourceVersion=0&timeoutSeconds=60",
		cloud.AdminToken, "")
	require.NoError(s.t, err)
	s.cloud.setFault(cloud.ControlPlaneAway, true)
	_, err = io.ReadAll(watch.Body)
	require.Error(s.t, err, "the watch is disconnected")
	_ = watch.Body.Close()
	//nolint:bodyclose // There is no response.
	_, err = sendRequest(s, "GET", getNodesAddress(s), cloud.AdminToken, "")
	require.Error(s.t, err)
	s.cloud.setFault(cloud.ControlPlaneAway, false)
	code, _ := requestJSON(s, "GET", getNodesAddress(s), cloud.AdminToken, "")
	assert.Equal(s.t, http.StatusOK, code)
}

func testTokenExpiry(s *stack) {
	const tokenInfoAddress = "oauth2.googleapis.com/tokeninfo"
	expiry := time.Now().Add(time.Hour)
	validToken, expiredToken := s.env.Cloud.IssueAdminToken(expiry), s.env.Cloud.IssueAdminToken(time.Now())
	for _, request := range []struct{ method, address, token, form string }{
		{method: "GET", address: tokenInfoAddress + "?access_token=" + validToken},
		{method: "POST", address: tokenInfoAddress, token: validToken},
		{method: "POST", address: tokenInfoAddress, form: "access_token=" + validToken},
	} {
		_, body := requestJSON(s, request.method, request.address, request.token, request.form)
		assert.Equal(s.t, strconv.FormatInt(expiry.Unix(), 10), body["exp"])
		assert.Regexp(s.t, `^3[0-5]\d\d$`, body["expires_in"].(string))
	}
	_, granted := requestJSON(s, "POST", "oauth2.googleapis.com/token", "", "")
	for token, expectedCodes := range map[string][]int{
		validToken: {200, 200, 200}, cloud.AdminToken: {200, 200, 200}, granted["access_token"].(string): {200, 200, 200},
		expiredToken: {400, 401, 401},
	} {
		var codes []int
		for _, address := range []string{
			tokenInfoAddress, "cloudresourcemanager.googleapis.com/v1/projects/" + testenv.DefaultProject, getNodesAddress(s),
		} {
			code, _ := requestJSON(s, "GET", address, token, "")
			codes = append(codes, code)
		}
		assert.Equal(s.t, expectedCodes, codes)
	}
}
