package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
)

func TestFailedSuccessorRollsBackAndRevertCreatesNoThirdPool(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	tracker := s.kube.deployServices(frontendApp, databaseApp, cacheApp)
	s.cloud.setFault(cloud.PodsNeverStart, true)
	s.setPools(formatWebPool("a", "diskSizeGb: 50"))
	s.pulumi.requireUpError("Deployment default/front does not run on web-", "ImagePullBackOff: Back-off pulling image",
		"No workload has lost a Ready pod")
	pools := s.cloud.listPools("web")
	assert.Equal(t, []bool{true, false, false, true}, []bool{
		pools[0].Autoscaling.Enabled, s.kube.isPoolCordoned(pools[0].Name),
		pools[1].Autoscaling.Enabled, s.kube.isPoolCordoned(pools[1].Name),
	}, "the old pool is uncordoned and autoscales, and the successor is cordoned and does not")
	assertNoEndpointLoss(t, tracker, frontendApp, databaseApp, cacheApp)

	s.cloud.setFault(cloud.PodsNeverStart, false)
	s.setPools(formatWebPool("a"))
	requireOutputContains(t, s.pulumi.runCommand("up", "--yes"),
		pools[1].Name+", which an unfinished rotation created to replace "+pools[0].Name+", will be drained and deleted")
	assert.Equal(t, 2, s.cloud.countPeakPools())
	assertNoEndpointLoss(t, tracker, frontendApp)
	s.cloud.requirePool("web")
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}

func TestFailedWorkloadRollsBackAndBlocksRetries(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	tracker := s.kube.deployServices(frontendApp, databaseApp)
	require.NoError(t, s.env.Cloud.LimitPodFaults("db"))
	s.cloud.setFault(cloud.PodsNeverStart, true)
	s.setPools(formatWebPool("b"))
	s.pulumi.requireUpError("StatefulSet default/db does not run on", "are serving again:", "No update retries until")
	s.kube.assertReplicasReady(databaseApp)

	waitForEndpoints(t, tracker, databaseApp)
	tracker.Reset()
	s.cloud.setFault(cloud.PodsNeverStart, false)
	requireOutputContains(t, s.pulumi.runPreview(), "ImagePullBackOff, as an earlier run found")
	s.pulumi.requireUpError("as an earlier run found")
	assertNoEndpointLoss(t, tracker, frontendApp, databaseApp)

	s.kube.runKubectl("rollout", "restart", "statefulset", "db")
	s.kube.runKubectl("rollout", "status", "statefulset", "db")
	s.pulumi.runUp()
	assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled)
	s.kube.assertNoLeftoverChanges()
}

func TestVolumeAttachFailureRollsBack(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.kube.applyManifest(dataClaimManifest)
	app := load.App{Name: "app", Replicas: 1, Edit: withVolumeClaim("data")}
	s.kube.deployApps(app)
	s.setPools(strings.Replace(formatWebPool("a", "drain: {force: true}"), "e2-standard-4", "n4-standard-4", 1))
	s.pulumi.requireUpError("Deployment default/app does not run on", "FailedAttachVolume",
		"cannot be used by n4-standard-4")
	s.kube.assertReplicasReady(app)
}

func TestCrashDuringSoakRollsBack(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web").Name
	apps := []load.App{{Name: "app", Replicas: 2, MinAvailable: "2", MaxSurge: "2"}, databaseApp}
	s.kube.deployApps(apps...)
	s.cloud.setFault(cloud.PodsCrashLater, true)
	s.setPools(formatWebPool("b", "drain: {soak: 2m}"))
	s.pulumi.requireUpError("CrashLoopBackOff: container app last exited with code", "The drain was rolled back")
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents())
	s.kube.assertReplicasReady(apps...)
	for _, pod := range s.kube.listPods() {
		isOnOldPool := s.kube.isNodeInPool(pod.Spec.NodeName, oldPool)
		assert.True(t, isOnOldPool || pod.DeletionTimestamp != nil, "%s runs on the old pool", pod.Name)
	}
}

func TestBlockedDrainCausesNoDowntime(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	apps := append(load.NewNumberedApps(3, cacheApp), frontendApp, databaseApp,
		load.App{Name: "quorum", Replicas: 3, Stateful: true})
	tracker := s.kube.deployServices(apps...)
	s.kube.runKubectl("patch", "statefulset", "quorum", "-p",
		`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`)
	s.kube.runKubectl("set", "image", "statefulset/quorum", "app="+kube.CrashImage)
	s.kube.runKubectl("delete", "pod", "quorum-0")
	s.kube.waitForPodStatus("quorum", "CrashLoopBackOff")

	s.setPools(formatWebPool("b", "drain: {timeout: 8s}"))
	_, blockers, _ := strings.Cut(s.pulumi.runPreview(), blockedPhrase)
	requireOutputContains(t, blockers, "StatefulSet default/quorum: it would wait for its pod quorum-0 to be Ready")
	s.pulumi.requireUpError("drain.timeout (8s) expired",
		"StatefulSet default/db: waiting for the workloads that block the drain")
	assertNoEndpointLoss(t, tracker, apps[:5]...)
	assert.Equal(t, 2, getEndpointHistory(tracker, "quorum").MinReady(), "no healthy member is evicted")
	s.kube.assertNoLeftoverChanges()
}
