package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestRemovingAutoscalingKeepsNodeCount(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatCustomPool("autoscaling: {min: 1, max: 8}"))
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.requirePool("web").Name, 6))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, CPU: "1500m"})
	s.cloud.discardWrites()

	for _, options := range []string{"nodeCount: ", "", "rotation: {token: b}"} {
		s.setPools(formatCustomPool(options))
		s.pulumi.runUp("--refresh")
		assert.Len(t, s.kube.listNodes(), 6, options)
	}
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
	s.requireNoChanges("--refresh")
}

func TestLabelAndTaintEditsThatMakePodsUnschedulable(t *testing.T) {
	t.Parallel()
	const labels, taint = "labels: {tier: web, unused: x}", "taints: [{key: dedicated, value: x, effect: NoSchedule}]"
	const jobs = "jobs: {machineType: e2-standard-4"
	s := deployPools(t, formatCustomPool(labels))
	s.kube.deployApps(load.App{Name: "picky", Replicas: 2, Edit: withNodeSelector("tier", "web")})

	s.setPools(formatCustomPool("labels: {unused: x}"))
	s.pulumi.requirePreviewError("would be unschedulable at their next restart",
		"Deployment default/picky: its nodeName, nodeSelector or node affinity")
	s.setPools(formatCustomPool(labels + ", " + taint))
	s.pulumi.requireUpError("Deployment default/picky: it does not tolerate the taint dedicated")
	assert.Empty(t, s.cloud.takeWrites())
	s.setPools(formatCustomPool("drain: {force: true}"))
	requireOutputContains(t, s.pulumi.runPreview(), "will be unschedulable at their next restart")

	s.setPools(formatCustomPool("labels: {tier: web}") + ", " + jobs + ", " + labels + "}")
	s.pulumi.runUp()
	s.setPools(formatCustomPool("") + ", " + jobs + "}")
	s.pulumi.requirePreviewError("Deployment default/picky")
	s.setPools(formatCustomPool(taint) + ", " + jobs + ", " + labels + "}")
	s.pulumi.runUp()
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents(),
		"the pods can be rescheduled onto the other pool")
}

func TestZoneEditsAndDrift(t *testing.T) {
	t.Parallel()
	const taint = "taints: [{key: a, effect: NoExecute}]"
	formatConfig := func(options string) string {
		return testenv.FormatAttachedStackFile(region, formatCustomPool(taint+", "+options))
	}
	s := startStack(t, formatConfig("zones: [europe-west1-b]"))
	s.pulumi.runUp()
	for phrase, edit := range map[string]func(*container.NodePool){
		"zones: europe-west1-c is removed": func(pool *container.NodePool) {
			pool.Locations = []string{zone, "europe-west1-c"}
		},
		"one with NoExecute is added": func(pool *container.NodePool) { pool.Config.Taints = nil },
	} {
		require.NoError(t, s.env.Cloud.EditPool(s.cloud.requirePool("web").Name, edit))
		s.cloud.discardWrites()
		s.pulumi.requireError(slices.Concat(upArgs, []string{"--refresh", "--run-program"}), phrase, "Run `pulumi refresh`")
		assert.Empty(t, s.cloud.takeWrites(), phrase)
		s.pulumi.runCommand("refresh", "--yes", "--skip-preview")
		s.pulumi.runUp()
		assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents(), phrase)
	}

	s.setConfig(formatConfig(""))
	requireOutputContains(t, s.pulumi.runUp(), "zones is no longer set", "its next rotation uses all the cluster's zones")
	s.setConfig(formatConfig("rotation: {token: b}"))
	requireOutputContains(t, s.pulumi.runPreview(), "starts with 1 node",
		"covers only europe-west1-b; to keep those, set zones")

	s.setConfig(formatConfig("rotation: {token: b}") + "  pulumi:autonaming: {mode: verbatim}\n")
	s.pulumi.requireUpError("would be deleted before its successor exists", "pulumi:autonaming has the mode verbatim")
	assert.Empty(t, s.cloud.takeWrites())
}

func TestForceRespectsPDBOfPodsThatTolerateCordon(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.kube.runKubectl("label", "nodes", "--all", "old=true")
	observer := s.kube.deployApps(load.App{Name: "clingy", Replicas: 2, Recreate: true, MaxUnavailable: "1",
		Edit: func(template *corev1.PodTemplateSpec) {
			template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			withOldNodeAffinity(template)
		}})
	s.setPools(formatWebPool("b", "drain: {force: true}"))
	update := s.pulumi.startUp()
	update.waitForOutput("default/clingy: waiting for its replacements to be scheduled off").sendInterrupt()
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer, map[string]int{"clingy": 1})
}

func TestDestroyDrainsOntoUnmanagedPools(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a")+", jobs: {machineType: e2-standard-4}")
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 6, MaxUnavailable: "1"},
		load.App{Name: "tied", Replicas: 2, MaxUnavailable: "0", Edit: withPool("web")})
	unmanagedPool := &container.NodePool{
		Name: "theirs", InitialNodeCount: 1, Config: &container.NodeConfig{MachineType: "e2-standard-4"},
	}
	s.cloud.addPool(unmanagedPool)

	requireOutputContains(t, s.pulumi.runCommand("destroy", "--yes", "--run-program"),
		"are unschedulable elsewhere, so their pods will be deleted with", "Deployment default/tied")
	assert.Len(t, s.env.Cloud.Pools(), 1)
	assertMinReadyPods(t, observer, map[string]int{"app": 6})
	assert.Equal(t, 6, observer.Record().Scheduled["app"], "no pod is scheduled onto a pool that the destroy also deletes")
	s.kube.assertNoLeftoverChanges()
}

func TestPreviewReportsOrphanedPoolDeletes(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.cloud.setFault(cloud.Stockout, true)
	s.setPools(formatWebPool("b") + ", never: {machineType: e2-standard-2}")
	s.pulumi.requireError(slices.Concat(upArgs, []string{"--continue-on-error"}), "ERROR")
	s.cloud.setFault(cloud.Stockout, false)
	const orphanNotice = ", which a failed create left outside Pulumi's state, will be drained and deleted"
	failedSuccessor, failedFirstPool := s.cloud.listPools("web")[1].Name, s.cloud.listPools("never")[0].Name
	for _, token := range []string{"a", "b"} {
		s.setPools(formatWebPool(token))
		requireOutputContains(t, s.pulumi.runPreview(), failedSuccessor+orphanNotice, failedFirstPool+orphanNotice)
	}
}
