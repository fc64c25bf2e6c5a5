package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
)

func TestSurgeStartsReplacementPodsFirst(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	apps := []load.App{
		{Name: "eight", Replicas: 8}, {Name: "two", Replicas: 2}, {Name: "strict", Replicas: 4, MaxSurge: "1"},
		{Name: "full", Replicas: 2, MinAvailable: "2"}, {Name: "min-ready", Replicas: 2, MinReadySeconds: 3},
		// Its start takes longer than drain.startTimeout, which its startup probe allows.
		{Name: "slow", Replicas: 1, Edit: func(template *corev1.PodTemplateSpec) {
			template.Spec.Containers[0].StartupProbe = &corev1.Probe{
				Exec: &corev1.ExecAction{Command: []string{"true"}}, InitialDelaySeconds: 12,
			}
		}},
	}
	s.kube.applyManifest(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: bare},
  spec: {selector: {matchLabels: {kind: bare, rev-hash: a}},
  template: {metadata: {labels: {kind: bare, rev-hash: a}}, spec: {containers: [{name: c, image: app}]}}}}`)
	s.kube.deployApps(load.App{Name: "stuck", Replicas: 12})
	s.kube.runKubectl("set", "image", "deployment/stuck", "app="+kube.CrashImage)
	tracker := s.kube.deployServices(apps...)
	waitUntil(t, "the rollout of stuck stalls at 9 Ready pods of 15", func() bool {
		latest := tracker.Histories()["Deployment default/stuck"].Last()
		return latest.Ready == 9 && latest.Total == 15
	})
	getGenerations := func() string {
		return s.kube.runKubectl("get", "deployments", "-o", "jsonpath={.items[*].metadata.generation}")
	}
	initialGenerations := getGenerations()
	tracker.Reset()

	s.setPools(formatWebPool("b", "drain: {startTimeout: 10s}"))
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assertNoEndpointLoss(t, tracker, apps...)
	histories := tracker.Histories()
	for name, peakPods := range map[string]int{"eight": 10, "two": 3, "strict": 5, "full": 3} {
		assert.Equal(t, peakPods, histories["Deployment default/"+name].MaxTotal(), "%s stays within its maxSurge", name)
	}
	assert.Equal(t, []int{9, 1},
		[]int{histories["Deployment default/stuck"].MinReady(), histories["ReplicaSet default/bare"].MinReady()})
	var surgeReadyAt time.Time
	for _, count := range histories["Deployment default/min-ready"] {
		if count.Ready == 3 {
			surgeReadyAt = count.Time
		} else if !surgeReadyAt.IsZero() && count.Total == 2 {
			assert.Greater(t, count.Time.Sub(surgeReadyAt), 2*time.Second,
				"an old pod is kept until its replacement is available")
		}
	}
	assert.NotZero(t, surgeReadyAt)
	assert.Equal(t, initialGenerations, getGenerations(), "no Deployment is written to")
	s.kube.assertNoLeftoverChanges()
	s.kube.runKubectl("rollout", "undo", "deployment/stuck")
	s.kube.waitForWorkloadsReady()

	tracker.Reset()
	s.kube.runKubectl("delete", "deployment", "slow")
	s.setPools(formatWebPool("c", "drain: {overlap: 100%}"))
	s.pulumi.runUp()
	assert.Greater(t, tracker.Histories()["Deployment default/eight"].MaxTotal(), 10, "drain.overlap overrides maxSurge")
	assertNoEndpointLoss(t, tracker, apps[:5]...)
}

func TestWorkloadsThatCannotSurgeAreEvicted(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	formatAppWithQuota := func(namespace, name, quota string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: %[1]s}, spec: %[3]s}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[2]s, namespace: %[1]s},
  spec: {selector: {matchLabels: {kind: %[2]s}},
  template: {metadata: {labels: {kind: %[2]s}}, spec: {containers: [{name: c, image: app}]}}}}
---
`, namespace, name, quota)
	}
	s.kube.applyManifest(formatAppWithQuota("full", "app", "{hard: {pods: 1}}") +
		formatAppWithQuota("scoped", "app", "{hard: {pods: 1}, scopes: [BestEffort]}") +
		formatAppWithQuota("shared", "first", "{hard: {pods: 3}}") +
		formatAppWithQuota("shared", "second", "{hard: {pods: 3}}") + `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: labels}, spec: {
  matchConstraints: {objectSelector: {matchLabels: {app: policed}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]},
  validations: [{expression: "object.metadata.labels == oldObject.metadata.labels"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: labels},
  spec: {policyName: labels, validationActions: [Deny]}}`)
	apps := []load.App{
		{Name: "leader", Replicas: 1, Edit: withAnnotation(kube.LeaseAnnotation, "leader")}, {Name: "policed", Replicas: 1},
		{Name: "nosurge", Replicas: 1, Recreate: true},
		{Name: "zonal", Replicas: 1, Edit: func(template *corev1.PodTemplateSpec) {
			template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
					TopologyKey: corev1.LabelTopologyZone, LabelSelector: &metav1.LabelSelector{MatchLabels: template.Labels},
				}},
			}}
		}},
	}
	s.kube.waitForWorkloadsReady()
	tracker := s.kube.deployServices(apps...)

	s.setPools(formatWebPool("b"))
	_, downtimeReport, _ := strings.Cut(s.pulumi.runPreview(), "these will be down")
	requireOutputContains(t, downtimeReport, "full/app: it has one replica and ResourceQuota q does not allow another pod",
		"default/zonal: it has one replica and its anti-affinity by",
		"default/policed: it has one replica and admission control does not allow")
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	waitForEndpoints(t, tracker, apps...)
	histories := tracker.Histories()
	assert.Equal(t, []int{1, 1},
		[]int{histories["Deployment shared/first"].MinReady(), histories["Deployment shared/second"].MinReady()},
		"workloads surge one at a time when their quota allows one extra pod")
	assert.Equal(t, 1, histories["Deployment default/nosurge"].MaxTotal())
	s.kube.assertNoLeftoverChanges()

	// An Argo Rollout's Service has the same kind of selector.
	s.kube.deployApps(load.App{Name: "hashed", Replicas: 2})
	s.kube.applyManifest(`{apiVersion: v1, kind: Service, metadata: {name: stable},
  spec: {selector: {pod-template-hash: abc}, ports: [{port: 80}]}}`)
	requireOutputContains(t, s.kube.runPlugin("check", "web"),
		"old pods stop first, within its disruption limit, as Service stable selects on its label pod-template-hash")
}

func TestKilledSurgeLeavesNoDetachedPod(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	app := load.App{Name: "app", Replicas: 2, Edit: withStartTime("4s")}
	deletedApp := app
	deletedApp.Name = "deleted"
	tracker := s.kube.deployServices(app, deletedApp)
	s.setPools(formatWebPool("b"))
	s.pulumi.startUp().waitUntil("both Deployments have a surge pod", func() bool {
		return tracker.Histories()["Deployment default/app"].MaxTotal() == 3 &&
			tracker.Histories()["Deployment default/deleted"].MaxTotal() == 3
	}).killProcesses()
	// This is the positive control for assertNoLeftoverChanges.
	require.NotEmpty(t, s.kube.listDetachedPods())
	require.NotNil(t, s.kube.getLease())

	s.kube.runKubectl("delete", "deployment", "deleted")
	waitUntil(t, "the deleted Deployment has no pods", func() bool {
		return tracker.Histories()["Deployment default/deleted"].Last().Total == 0
	})
	s.pulumi.runUp()
	waitForEndpoints(t, tracker, app)
	assertNoEndpointLoss(t, tracker, app)
	s.kube.assertNoLeftoverChanges()
}
