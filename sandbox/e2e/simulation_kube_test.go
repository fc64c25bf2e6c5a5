package e2e

import (
	"fmt"
	"path"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// This file has the subtests of TestSimulation for volumes, controllers and the tracker.

const controllerManifests = `
{apiVersion: v1, kind: Namespace, metadata: {name: work}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota, namespace: work}, spec: {hard: {pods: 50}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: scaled, namespace: work},
  spec: {replicas: 1, selector: {matchLabels: {app: scaled}},
  template: {metadata: {labels: {app: scaled}},
    spec: {nodeSelector: {poolshift.io/pool: old}, containers: [{name: c, image: app}]}}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaled, namespace: work},
  spec: {minReplicas: 3, maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}
---
{apiVersion: v1, kind: Service, metadata: {name: scaled, namespace: work},
  spec: {selector: {app: scaled}, ports: [{port: 443}]}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: often},
  spec: {schedule: "@every 10s", jobTemplate: {spec: {template: {
    metadata: {labels: {app: often}},
    spec: {nodeSelector: {poolshift.io/pool: old}, restartPolicy: Never, containers: [{name: c, image: finish}]}}}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: unplaced, finalizers: [example.com/hold]},
  spec: {nodeSelector: {pool: none}, containers: [{name: c, image: app}]}}
`

func testControllers(s *stack) {
	s.kube.waitForPodStatus("often", "Succeeded")
	s.kube.runKubectl("delete", "cronjob", "often")

	const readyFlagsOutput = "--output=jsonpath=<{.items[*].endpoints[*].conditions.ready}>"
	s.kube.waitForOutput("<true true true>", "get", "endpointslices", "--namespace=work", readyFlagsOutput)
	s.kube.waitForOutput(s.kube.waitForPodStatus("scaled", "Ready").Status.PodIP, "get", "endpoints", "--namespace=work",
		"--output=jsonpath={..addresses[*].ip}")
	s.kube.runKubectl("patch", "hpa", "scaled", "--namespace=work", "--patch",
		`{"spec":{"minReplicas":1,"maxReplicas":2}}`)
	s.kube.waitForOutput("<true true>", "get", "endpointslices", "--namespace=work", readyFlagsOutput)

	s.kube.waitForOutput("<2>", "get", "quota", "quota", "--namespace=work", "--output=jsonpath=<{.status.used.pods}>")
	s.kube.runKubectl("patch", "quota", "quota", "--namespace=work", "--patch", `{"spec":{"hard":{"pods":2}}}`)
	s.kube.waitForOutput("exceeded quota", "run", "extra", "--image=app", "--namespace=work", "--dry-run=server")

	// The webhook's pod has an IP address by now, and the API server must not dial it.
	s.kube.applyManifest(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook},
  webhooks: [{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None,
  clientConfig: {service: {namespace: work, name: scaled}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}`)
	s.kube.waitForOutput("no-such-socket", "create", "configmap", "hooked", "--dry-run=server")

	// No kubelet reports that this pod has terminated, so the pod garbage collector does.
	s.kube.waitForOutput("Failed", "get", "pod", "unplaced", "--output=jsonpath={.status.phase}")
}

func testVolumeZonesAndTypes(s *stack) {
	s.cloud.addLabeledPool("n4", "n4-standard-2")
	manifests := []string{`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: hyper},
  provisioner: pd.csi.storage.gke.io, volumeBindingMode: WaitForFirstConsumer,
  parameters: {type: hyperdisk-balanced}}`}
	for claim, class := range map[string]string{
		"plain": "null", "premium": "premium-rwo", "legacy": "standard", "hyper": "hyper", "incompatible": "hyper",
	} {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}`, claim, class))
	}
	s.kube.applyManifest(strings.Join(manifests, "\n---\n"))
	const lastZone = region + "-d"
	s.kube.createApp("plain", "old", withVolumeClaim("plain"), func(template *corev1.PodTemplateSpec) {
		template.Spec.NodeSelector[corev1.LabelTopologyZone] = lastZone
	})
	for claim, pool := range map[string]string{"premium": "n4", "legacy": "old", "hyper": "n4", "incompatible": "old"} {
		s.kube.createApp(claim, pool, withVolumeClaim(claim))
	}
	s.kube.waitForPodStatus("hyper", "Ready")
	legacy, _ := s.env.ControlPlane().GetPodVolumes(s.kube.waitForPodStatus("legacy", "Ready"))
	//nolint:staticcheck // The storage class "standard" provisions the deprecated in-tree volume type.
	assert.Equal(s.t, legacy[0].Name, legacy[0].Spec.GCEPersistentDisk.PDName)

	first := s.kube.waitForPodStatus("plain", "Ready")
	volumes, _ := s.env.ControlPlane().GetPodVolumes(first)
	require.Len(s.t, volumes, 1)
	handle := volumes[0].Spec.CSI.VolumeHandle
	assert.Equal(s.t, path.Join("projects", testenv.DefaultProject, "zones", lastZone, "disks", volumes[0].Name), handle)
	assert.Equal(s.t, []corev1.NodeSelectorRequirement{{Key: kube.ZoneLabel, Operator: "In", Values: []string{lastZone}}},
		volumes[0].Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions)
	_, disk := requestJSON(s, "GET", "compute.googleapis.com/compute/v1/"+handle, cloud.AdminToken, "")
	assert.Equal(s.t, []any{"pd-balanced", "10"}, []any{path.Base(disk["type"].(string)), disk["sizeGb"]})

	assertAttachFailure(s, "premium", "pd-ssd disk type cannot be used by n4-standard-2 machine type")
	assertAttachFailure(s, "incompatible", "hyperdisk-balanced disk type cannot be used by e2-standard-4 machine type")

	s.cloud.addLabeledPool("second", "e2-standard-2")
	s.kube.createApp("second-writer", "second", withVolumeClaim("plain"))
	assertAttachFailure(s, "second-writer", "Multi-Attach error")
	s.kube.runKubectl("delete", "deployment", "plain")
	node := s.kube.waitForPodStatus("second-writer", "Ready").Spec.NodeName
	assert.Equal(s.t, lastZone, s.kube.runKubectl("get", "node", node,
		`--output=jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}`))
}

func assertAttachFailure(s *stack, app, reason string) {
	s.t.Helper()
	pod := s.kube.waitForPodStatus(app, "ContainerCreating")
	var events *corev1.EventList
	waitUntil(s.t, app+" has a FailedAttachVolume event", func() bool {
		var err error
		events, err = s.kube.getClient().CoreV1().Events(load.Namespace).List(s.t.Context(), metav1.ListOptions{
			FieldSelector: "reason=FailedAttachVolume,involvedObject.uid=" + string(pod.UID),
		})
		return err == nil && len(events.Items) > 0
	})
	requireOutputContains(s.t, events.Items[0].Message, reason)
	// Once a newer pod without a volume is Ready, the kubelet has had time to start this one.
	s.kube.createApp(app+"-control", "old")
	s.kube.waitForPodStatus(app+"-control", "Ready")
	current, err := s.kube.getClient().CoreV1().Pods(pod.Namespace).Get(s.t.Context(), pod.Name, metav1.GetOptions{})
	require.NoError(s.t, err)
	assert.Equal(s.t, "ContainerCreating", formatPodStatus(current))
}

func testReadinessTracker(s *stack) {
	const deployment, service = "Deployment shop/cart", "Service shop/cart"
	s.kube.applyManifest(`
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop},
  spec: {replicas: 2, selector: {matchLabels: {part: cart}},
  template: {metadata: {labels: {part: cart}},
    spec: {nodeSelector: {poolshift.io/pool: old}, containers: [{name: c, image: app}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: cart, namespace: shop},
  spec: {selector: {part: cart}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: cart, namespace: shop},
  spec: {minAvailable: 2, selector: {matchLabels: {part: cart}}}}`)
	s.kube.waitForOutput("<2>", "get", "pdb", "cart", "--namespace=shop", "--output=jsonpath=<{.status.currentHealthy}>")
	waitForReadyCount := func(tracker *load.ReadinessTracker, ready int) {
		waitUntil(s.t, fmt.Sprintf("cart has %d Ready pods and endpoints", ready), func() bool {
			histories := tracker.Histories()
			return histories[service] != nil && histories[deployment].Last().Ready == ready &&
				histories[service].Last().Ready == ready
		})
	}
	tracker := s.kube.startReadinessTracker()
	waitForReadyCount(tracker, 2)
	tracker.Reset()

	// A pod is detached from its ReplicaSet, and is deleted once its replacement is Ready.
	pod := strings.Fields(s.kube.runKubectl("get", "pods", "--namespace=shop", "--output=name"))[0]
	s.kube.runKubectl("patch", pod, "--namespace=shop", "--type=merge", "--patch",
		`{"metadata":{"labels":{"pod-template-hash":null},"ownerReferences":null}}`)
	waitForReadyCount(tracker, 3)
	assert.Equal(s.t, 3, s.kube.startReadinessTracker().Histories()[deployment].MinReady(),
		"a new tracker counts the detached pod too")
	s.kube.runKubectl("delete", pod, "--namespace=shop")
	waitForReadyCount(tracker, 2)
	for _, name := range []string{deployment, service} {
		history := tracker.Histories()[name]
		assert.Equal(s.t, []int{2, 3, 3}, []int{history.MinReady(), history.MaxReady(), history.MaxTotal()}, name)
	}
	require.NoError(s.t, tracker.Err())

	s.kube.runKubectl("scale", "deployment", "cart", "--namespace=shop", "--replicas=1")
	waitForReadyCount(tracker, 1)
	assert.EqualError(s.t, tracker.Err(), "PodDisruptionBudget shop/cart needs 2 Ready pods and had 1")
}
