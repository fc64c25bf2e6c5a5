package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestBatchedRotationStaysWithinQuota(t *testing.T) {
	t.Parallel()
	formatConfig := func(options string) string {
		return testenv.FormatAttachedStackFile(region, formatCustomPool(options))
	}
	s := startStack(t, formatConfig("nodeCount: 2"))
	s.pulumi.runUp()
	app := load.App{Name: "app", Replicas: 12, CPU: "1800m"}
	tracker := s.kube.deployServices(app)
	s.env.Cloud.SetQuota("CPUS", 32)
	s.setConfig(formatConfig("nodeCount: 2, rotation: {token: b}"))
	s.pulumi.requirePreviewError("the quota CPUS in europe-west1 allows 2 more nodes, and the new pool needs 6",
		"drain.extraNodes: 2 would fit")

	s.setConfig(formatConfig("nodeCount: 2, rotation: {token: b}, drain: {extraNodes: 2}"))
	s.env.Cloud.ResetUsage()
	update := s.pulumi.startUp()
	update.waitUntil("a node is deleted", func() bool { return s.cloud.countDeletedNodes() > 0 }).killProcesses()
	s.pulumi.runUp()
	assert.Equal(t, []any{8, map[string]int{"b": 2, "c": 2, "d": 2}},
		[]any{s.env.Cloud.ResetUsage().PeakNodeCount, s.kube.countNodesByZone()})
	assertNoEndpointLoss(t, tracker, app)
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
	s.requireNoChanges("--refresh")

	s.env.Cloud.SetQuota("CPUS", 100)
	for _, count := range []int{3, 2} {
		s.setConfig(formatConfig(fmt.Sprintf("nodeCount: %d, rotation: {token: b}, drain: {extraNodes: 2}", count)))
		s.pulumi.runUp()
		assert.Len(t, s.kube.listNodes(), 3*count)
	}
	s.setConfig(formatConfig("autoscaling: {min: 1, max: 4}, rotation: {token: c}, drain: {extraNodes: 0}"))
	s.env.Cloud.ResetUsage()
	requireOutputContains(t, s.pulumi.runUp(), "there is no capacity for a surge")
	assert.Equal(t, 6, s.env.Cloud.ResetUsage().PeakNodeCount)
	assert.GreaterOrEqual(t, getEndpointHistory(tracker, "app").MinReady(), 9)
	assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled)
	s.kube.assertReplicasReady(app)
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges("--refresh")
}

func TestShrinkDrainsRemovedNodes(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatCustomPool("autoscaling: {min: 1, max: 8}"))
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.requirePool("web").Name, 6))
	app := load.App{Name: "app", Replicas: 4, CPU: "1500m", Edit: withStartTime("2s")}
	tracker := s.kube.deployServices(app, databaseApp)
	s.cloud.discardWrites()

	// Pulumi's state still has a node count of 1.
	for _, count := range []string{"1", "0"} {
		s.setPools(formatCustomPool("nodeCount: " + count))
		s.pulumi.requirePreviewError("would be unschedulable", "Deployment default/app")
	}
	s.setPools(formatCustomPool("autoscaling: {min: 1, max: 4}"))
	s.pulumi.runUp()
	assert.Equal(t, []any{4, true}, []any{len(s.kube.listNodes()), s.cloud.requirePool("web").Autoscaling.Enabled})

	// The edit is reverted after a kill, so the provider has no change to apply.
	s.setPools(formatCustomPool("autoscaling: {min: 1, max: 2}"))
	s.pulumi.startUp().waitUntil("a node is cordoned", s.kube.hasCordonedNode).killProcesses()
	s.setPools(formatCustomPool("autoscaling: {min: 1, max: 4}"))
	s.pulumi.runUp()
	s.kube.assertNoLeftoverChanges()
	assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled)

	s.setPools(formatCustomPool("nodeCount: 3"))
	s.pulumi.runUp()
	assert.Equal(t, []int{3, 3, 0},
		[]int{len(s.kube.listNodes()), s.cloud.countDeletedNodes(), len(s.cloud.takeLifecycleEvents())})
	assertNoEndpointLoss(t, tracker, app, databaseApp)
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges("--refresh")

	// For a caller that cannot delete individual nodes, shrinking rotates the pool.
	for _, role := range []string{"container.admin", "compute.viewer", "iam.serviceAccountUser"} {
		s.env.Cloud.GrantRole(testenv.DefaultProject, "roles/"+role, "user:runner")
	}
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", s.env.Cloud.IssueMemberToken("user:runner"))
	s.setPools(formatCustomPool("nodeCount: 3, rotation: {token: b}, drain: {extraNodes: 1}"))
	s.pulumi.requirePreviewError("the caller needs compute.instanceGroupManagers.update")
	s.setPools(formatCustomPool("nodeCount: 2"))
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assertNoEndpointLoss(t, tracker, app)
}

func TestTopologySpreadAndNotReadyNodeDoNotBlockDrain(t *testing.T) {
	t.Parallel()
	formatConfig := func(zones, token string) string {
		return testenv.FormatAttachedStackFile(region,
			formatCustomPool("nodeCount: 1, zones: ["+zones+"], rotation: {token: "+token+"}"))
	}
	s := startStack(t, formatConfig("europe-west1-b, europe-west1-c, europe-west1-d", "a"))
	s.pulumi.runUp()
	withTopologySpread := func(key string) podOption {
		return func(template *corev1.PodTemplateSpec) {
			template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule,
				LabelSelector: &metav1.LabelSelector{MatchLabels: template.Labels},
			}}
		}
	}
	apps := []load.App{
		{Name: "hosts", Replicas: 9, Edit: withTopologySpread(corev1.LabelHostname)},
		{Name: "zones", Replicas: 6, Edit: withTopologySpread(corev1.LabelTopologyZone)},
	}
	tracker := s.kube.deployServices(apps...)
	s.setConfig(formatConfig("europe-west1-b, europe-west1-c", "a"))
	s.pulumi.runUp()
	assertNoEndpointLoss(t, tracker, apps...)
	assert.Zero(t, s.cloud.countDeletedNodes())

	s.kube.runKubectl("delete", "deployments", "--all")
	quorum := load.App{Name: "quorum", Replicas: 2, Stateful: true, Edit: func(template *corev1.PodTemplateSpec) {
		withTopologySpread(corev1.LabelHostname)(template)
		template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	}}
	observer := s.kube.deployApps(quorum)
	nodeName := s.kube.getField("pod", "quorum-0", ".spec.nodeName")
	require.NoError(t, s.env.Cloud.KillNode(s.cloud.requirePool("web").Name, nodeName))
	s.setConfig(formatConfig("europe-west1-b, europe-west1-c", "b"))
	requireOutputContains(t, s.pulumi.runUp(), "which is not Ready and keeps a StatefulSet from replacing its pod")
	assertMinReadyPods(t, observer, map[string]int{"quorum": 1})
	assert.Equal(t, 1, s.cloud.countDeletedNodes())
	s.kube.assertReplicasReady(quorum)
	s.kube.assertNoLeftoverChanges()
}

func TestSuccessorIsSizedPerZone(t *testing.T) {
	t.Parallel()
	formatConfig := func(token string) string {
		return testenv.FormatAttachedStackFile(region,
			formatCustomPool("spot: true, autoscaling: {totalMax: 4}, rotation: {token: "+token+"}")+
				", one: {machineType: e2-small, taints: [{key: a, effect: NoSchedule}], autoscaling: {totalMin: 1, totalMax: 1}}")
	}
	s := startStack(t, formatConfig("a"))
	s.pulumi.runUp()
	assert.LessOrEqual(t, len(s.kube.listNodes()), 1)
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.requirePool("web").Name, 2, 1, 1))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, CPU: "3"})
	s.env.Cloud.SetZoneStockout(zone)
	s.setConfig(formatConfig("b"))
	requireOutputContains(t, s.pulumi.runUp(), "cannot get more nodes in "+zone)
	assert.Equal(t, map[string]int{"c": 2, "d": 2}, s.kube.countNodesByZone())
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
	s.requireNoChanges()
}

func TestPreviewRejectsInfeasiblePools(t *testing.T) {
	t.Parallel()
	formatConfig := func(options string) string {
		return testenv.FormatAttachedStackFile(region, "web: {nodeCount: 1, "+options+"}")
	}
	s := startStack(t, formatConfig("machineType: e2-standard-4"))
	s.pulumi.runUp()
	s.kube.applyManifest(dataClaimManifest)
	s.kube.deployApps(load.App{Name: "app", Replicas: 1, Edit: withVolumeClaim("data")},
		load.App{Name: "big", Replicas: 3, CPU: "3"})
	s.env.Cloud.SetTypeUnavailable("europe-west1-d", "n2-standard-4")
	s.env.Cloud.SetTypeUnavailable("europe-west1-c", "nvidia-l4")
	s.env.Cloud.SetQuota("SSD_TOTAL_GB", 1000)
	for zone, count := range map[string]int{"b": 1, "c": 0, "d": 1} {
		s.env.Cloud.CreateReservation(region+"-"+zone, "ours", count)
	}
	s.cloud.discardWrites()
	for _, test := range []struct{ options, phrase string }{
		{"machineType: n4-standard-4", "Deployment default/app, volume pvc-"},
		{"machineType: n2-standard-4", "there is no n2-standard-4 in projects/sandbox-project/zones/europe-west1-d"},
		{"machineType: n1-standard-4, gpu: {type: nvidia-l4}", "gpu.type: there is no nvidia-l4 in europe-west1-c"},
		{"machineType: n1-standard-4, gpu: {type: nvidia-tesla-t4}", "it does not tolerate the taint nvidia.com/gpu"},
		{"machineType: e2-standard-4, version: '1.35'", "version: 1.35 is ahead of the control plane's"},
		{"machineType: e2-standard-4, diskSizeGb: 300", "the quota SSD_TOTAL_GB in europe-west1 allows 2 more nodes"},
		{"machineType: e2-standard-4, reservation: ours", "the reservation ours in europe-west1-c allows 0 more nodes"},
	} {
		s.setConfig(formatConfig(test.options))
		s.pulumi.requirePreviewError("no pool has been created", test.phrase)
	}
	s.cloud.setFault(cloud.HiddenQuotas, true)
	s.setConfig(formatConfig("machineType: e2-standard-4, diskSizeGb: 300"))
	requireOutputContains(t, s.pulumi.runPreview(), "the quotas in europe-west1 cannot be read, so they are not checked")

	const splitPools = "left: {machineType: e2-standard-4, zones: [europe-west1-b, europe-west1-c]}, " +
		"right: {machineType: e2-standard-4, zones: [europe-west1-d]}"
	s.setConfig(testenv.FormatAttachedStackFile(region, splitPools))
	assert.NotContains(t, s.pulumi.runPreview(), blockedPhrase, "the pods fit on the pools that the update creates")
	assert.Empty(t, s.cloud.takeWrites())
}
