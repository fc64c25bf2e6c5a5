package e2e

import (
	"fmt"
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

func TestDrainRespectsDisruptionBudgets(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.kube.applyManifest(dataClaimManifest)
	apps := []load.App{
		{Name: "three", Replicas: 3, MinAvailable: "2"},
		{Name: "four", Replicas: 4},
		{Name: "twelve", Replicas: 12},
		{Name: "single", Replicas: 1},
		{Name: "guarded", Replicas: 1, MinAvailable: "1"},
		{Name: "stateful", Replicas: 3, Stateful: true, MaxUnavailable: "3"},
		{Name: "recreate", Replicas: 8, Recreate: true},
		{Name: "volume", Replicas: 1, Edit: withVolumeClaim("data")},
	}
	observer := s.kube.deployApps(apps...)
	s.kube.applyManifest(fmt.Sprintf(`
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: daemon}, spec: {selector: {matchLabels: {kind: daemon}},
  template: {metadata: {labels: {kind: daemon}}, spec: {containers: [{name: c, image: app}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: mirror, labels: {kind: mirror},
  annotations: {kubernetes.io/config.mirror: x}},
  spec: {nodeName: %s, containers: [{name: c, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: done, labels: {kind: done}},
  spec: {restartPolicy: Never, containers: [{name: c, image: finish}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: crashing},
  spec: {replicas: 2, selector: {matchLabels: {kind: crashing}},
  template: {metadata: {labels: {kind: crashing}}, spec: {containers: [{name: c, image: crash}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: crashing},
  spec: {minAvailable: 1, selector: {matchLabels: {kind: crashing}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: failing},
  spec: {replicas: 3, selector: {matchLabels: {kind: failing}},
  template: {metadata: {labels: {kind: failing}}, spec: {containers: [{name: c, image: crash}]}}}}
`, s.kube.listNodes()[0].Name))
	s.kube.waitForPodPhase("done", 1, corev1.PodSucceeded)
	s.kube.waitForPodPhase("crashing", 2, corev1.PodRunning)
	s.kube.waitForPodPhase("failing", 3, corev1.PodRunning)

	s.setPools(formatWebPool("a", "diskSizeGb: 50"))
	requireOutputContains(t, s.pulumi.runPreview(), "web rotates: diskSizeGb: (default) -> 50", "38 pods on 2 nodes",
		"workloads will lose no Ready pod", "2 workloads will keep serving with fewer pods",
		"will be down", "Deployment default/volume: it has one replica and it has a ReadWriteOnce volume")
	assert.Empty(t, s.cloud.takeWrites())
	s.kube.assertNoLeftoverChanges()

	requireOutputContains(t, s.pulumi.runUp(), "/38 pods, ", "waiting for ", "was drained in")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer,
		map[string]int{"three": 3, "four": 4, "twelve": 12, "single": 1, "guarded": 1, "stateful": 2, "recreate": 7})
	for _, app := range apps {
		assert.Equal(t, app.Replicas, observer.Record().Scheduled[app.Name], "each pod of %s moves once", app.Name)
	}
	s.kube.assertNoLeftoverChanges()
}

// This is the positive control for the observer: with drain.enabled false, it records an outage.
func TestRotationWithoutDrainCausesOutage(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a", "drain: {enabled: false}"))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 3, MinAvailable: "2"})
	s.setPools(formatWebPool("b", "drain: {enabled: false}"))
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	waitUntil(t, "app has had no Ready pod", func() bool { return observer.Record().MinReady("app") == 0 })
}

func TestSuccessorMatchesOldPoolCapacity(t *testing.T) {
	t.Parallel()
	formatConfig := func(machineType string, maxNodes int) string {
		return testenv.FormatAttachedStackFile(region,
			fmt.Sprintf("web: {machineType: %s, autoscaling: {min: 1, max: %d}}", machineType, maxNodes))
	}
	s := startStack(t, formatConfig("e2-standard-4", 30))
	s.pulumi.runUp()
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.requirePool("web").Name, 12, 3, 2))
	observer := s.kube.deployApps(load.App{Name: "big", Replicas: 16, CPU: "1500m", MaxUnavailable: "50%"})
	s.cloud.discardWrites()

	s.setConfig(formatConfig("e2-standard-2", 4))
	s.pulumi.requirePreviewError("no pool has been created", "Deployment default/big: insufficient capacity")
	s.pulumi.requireUpError("no pool has been created")
	s.setConfig(formatConfig("e2-standard-3", 4))
	s.pulumi.requirePreviewError("there is no e2-standard-3")
	s.setConfig(formatConfig("e2-standard-4", 30))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "an edit that was rejected and reverted rotates nothing")

	s.setConfig(formatConfig("e2-standard-2", 30))
	requireOutputContains(t, s.pulumi.runUp(), "starts with 34 nodes")
	assert.Equal(t, map[string]int{"b": 24, "c": 6, "d": 4}, s.kube.countNodesByZone(),
		"each zone's node count doubles, because the machines are half the size")
	assertMinReadyPods(t, observer, map[string]int{"big": 16})

	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.ClusterIpv4Cidr = "10.4.0.0/18" })
	s.setConfig(formatConfig("e2-highcpu-2", 30))
	s.cloud.discardWrites()
	s.pulumi.requirePreviewError("the pod range 10.4.0.0/18 allows 64 more nodes")
}

func TestSuccessorNodesAreProtectedFromScaleDown(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web").Name
	require.NoError(t, s.env.Cloud.ResizePool(oldPool, 5))
	s.kube.deployApps(load.App{Name: "slow", Replicas: 10, CPU: "1500m", MaxUnavailable: "0"})
	s.setPools(formatWebPool("b"))
	update := s.pulumi.startUp().waitUntil("the old pool is cordoned", func() bool {
		return s.kube.isPoolCordoned(oldPool)
	})
	assert.False(t, s.cloud.listPools("web")[0].Autoscaling.Enabled, "the old pool's autoscaler is disabled")
	successor := s.cloud.listPools("web")[1].Name

	// The control node is unprotected and newer than the successor's nodes. Once the autoscaler has deleted it, it has
	// also considered those.
	s.cloud.addPool(&container.NodePool{
		Name: "control", InitialNodeCount: 1, Autoscaling: &container.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 1},
		Config: &container.NodeConfig{
			MachineType: "e2-small", Taints: []*container.NodeTaint{{Key: "control", Effect: "NO_SCHEDULE"}},
		},
	})
	require.Len(t, s.kube.listPoolNodes("control"), 1)
	s.cloud.setFault(cloud.EagerScaleDown, true)
	update.waitUntil("the autoscaler deletes the control node", func() bool {
		return len(s.kube.listPoolNodes("control")) == 0
	})
	assert.Contains(t, s.env.Cloud.Pools(), cloud.Pool{Name: successor, Status: "RUNNING", NodeCount: 5})
	assert.Len(t, s.kube.listPoolNodes(successor), 5)
	assert.True(t, slices.ContainsFunc(s.kube.listPoolNodes(successor), func(node corev1.Node) bool {
		return !slices.ContainsFunc(s.kube.listPods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	}), "the successor has an empty node, which the autoscaler would delete if it were unprotected")
	s.cloud.setFault(cloud.EagerScaleDown, false)
	s.kube.runKubectl("patch", "pdb", "slow", "-p", `{"spec":{"maxUnavailable":5}}`)
	update.requireSuccess()
	s.cloud.requirePool("web")
}

func TestBlockedDrainRestoresOldPool(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web")
	observer := s.kube.deployApps(
		load.App{Name: "never", Replicas: 2, MaxUnavailable: "0"},
		load.App{Name: "alone", Replicas: 1, MaxUnavailable: "0"},
		load.App{Name: "busy", Replicas: 2, Edit: func(template *corev1.PodTemplateSpec) {
			template.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
		}})
	s.kube.runKubectl("run", "bare", "--image=app", "--labels=kind=bare")
	s.kube.waitForPodPhase("bare", 1, corev1.PodRunning)
	manuallyCordonedNode := s.kube.listNodes()[0].Name
	s.kube.runKubectl("cordon", manuallyCordonedNode)

	s.setPools(formatWebPool("b", shortDrainTimeout))
	requireOutputContains(t, s.pulumi.runPreview(), blockedPhrase,
		"wait for PodDisruptionBudget default/never to allow a disruption", "a pod that has no controller")
	const waitingForPod = "waiting for a pod that"
	s.pulumi.requireUpError("drain.timeout (4s) expired", waitingForPod,
		"waiting for PodDisruptionBudget default/never to allow a disruption (never-",
		"PodDisruptionBudget default/alone", "Pod default/bare", "safe-to-evict", "drain.force", "run `pulumi up` again")
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents())
	assert.Equal(t, oldPool.Autoscaling, s.cloud.listPools("web")[0].Autoscaling)
	assert.Equal(t, "true", s.kube.getField("node", manuallyCordonedNode, ".spec.unschedulable"))
	s.kube.runKubectl("uncordon", manuallyCordonedNode)
	s.kube.assertNoLeftoverChanges()
	scheduled := observer.Record().Scheduled
	assert.Zero(t, scheduled["never"]+scheduled["alone"]+scheduled["busy"])

	// The token is reverted, and drain.force is set.
	s.setPools(formatWebPool("a", "drain: {timeout: 4s, force: true}"))
	output := s.pulumi.requireUpError("PodDisruptionBudget default/never")
	assert.NotContains(t, output, waitingForPod)
	assertMinReadyPods(t, observer, map[string]int{"never": 2, "alone": 1, "busy": 2})

	s.kube.runKubectl("delete", "pdb", "--all")
	s.setPools(formatWebPool("a", "drain: {force: true}"))
	s.pulumi.runUp()
	s.cloud.requirePool("web")
	assertMinReadyPods(t, observer, map[string]int{"never": 2, "alone": 1, "busy": 2})
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}

func TestUnschedulablePodsAreDetectedBeforeCordon(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	withOldPool := withNodeSelector("cloud.google.com/gke-nodepool", s.cloud.requirePool("web").Name)
	observer := s.kube.deployApps(
		load.App{Name: "pinned", Replicas: 2, Edit: withOldPool},
		load.App{Name: "plain", Replicas: 2})
	s.setPools(formatWebPool("b", "taints: [{key: dedicated, value: x, effect: NoSchedule}]"))
	s.pulumi.requireUpError("Deployment default/pinned: it selects the old pool by name",
		"Deployment default/plain: it does not tolerate the taint dedicated")
	assert.Empty(t, s.cloud.takeWrites())

	// A pod that is pinned after the successor is created is detected before the drain starts.
	s.kube.runKubectl("delete", "deployment", "pinned", "--cascade=foreground")
	s.cloud.setFault(cloud.NodesNotReady, true)
	s.setPools(formatWebPool("b", shortDrainTimeout))
	s.pulumi.requireUpError("to be Ready (0 of 2 are)")
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents())
	assert.True(t, observer.Record().FirstCordonAt.IsZero(), "nothing is cordoned while the new nodes are not Ready")
	s.kube.deployApps(load.App{Name: "late", Replicas: 1, Edit: withOldPool})
	s.cloud.setFault(cloud.NodesNotReady, false)
	s.pulumi.requireUpError("Deployment default/late: it selects the old pool by name")
	assert.True(t, observer.Record().FirstCordonAt.IsZero())
	assert.Zero(t, observer.Record().Scheduled["plain"])
}

func TestSuccessorScalesUpBeforeDrain(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web").Name
	s.cloud.setFault(cloud.NodesNotReady, true)
	s.setPools(formatWebPool("b", shortDrainTimeout))
	s.pulumi.requireUpError("to be Ready")
	s.cloud.setFault(cloud.NodesNotReady, false)
	require.NoError(t, s.env.Cloud.ResizePool(oldPool, 4))
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.listPools("web")[1].Name, 0))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, CPU: "3"})
	s.cloud.discardWrites()
	s.setPools(formatWebPool("b"))
	s.pulumi.runUp()
	firstWrite := s.cloud.takeWrites()[0]
	assert.Equal(t, "size", firstWrite.Detail)
	assert.True(t, firstWrite.Time.Before(observer.Record().FirstCordonAt))
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
}

func TestConcurrentRotationsShareDisruptionBudgets(t *testing.T) {
	t.Parallel()
	formatPools := func(token string) string {
		return formatWebPool(token) + ", jobs: {machineType: e2-standard-4, nodeCount: 2, rotation: {token: " + token + "}}"
	}
	s := deployPools(t, formatPools("a"))
	observer := s.kube.deployApps(load.App{Name: "spread", Replicas: 8, CPU: "500m", Edit: withOldNodeAffinity})
	// The delete hooks run concurrently with --parallel 16, and sequentially with --parallel 1.
	for token, parallel := range map[string]string{"b": "16", "c": "1"} {
		// The pods prefer any old node that is not cordoned.
		s.kube.runKubectl("label", "nodes", "--all", "old=true")
		observer.Reset()
		s.setPools(formatPools(token))
		s.pulumi.runUp("--parallel", parallel)
		assertMinReadyPods(t, observer, map[string]int{"spread": 8})
		assert.Equal(t, 8, observer.Record().Scheduled["spread"],
			"no pod is scheduled onto a node that is about to be deleted")
		s.kube.assertNoLeftoverChanges()
	}
}

func TestRemovedPoolIsDrainedOntoRemainingPools(t *testing.T) {
	t.Parallel()
	const extra = "extra: {machineType: e2-standard-4, nodeCount: 1, drain: {timeout: 4s}}"
	s := deployPools(t, formatWebPool("a")+", "+extra)
	unmanagedPool := &container.NodePool{
		Name: "web-abcdef-123456", Config: &container.NodeConfig{Labels: map[string]string{"poolshift.io/pool": "web"}},
	}
	s.cloud.addPool(unmanagedPool)
	s.kube.deployApps(load.App{Name: "tied", Replicas: 1, Edit: withPool("extra")})
	s.cloud.discardWrites()

	s.setPools(formatWebPool("a"))
	requireOutputContains(t, s.pulumi.runPreview(), "1 pod on 1 node", "the remaining nodes", "Deployment default/tied")
	s.pulumi.requireUpError("would be unschedulable")
	s.kube.runKubectl("delete", "deployment", "tied", "--cascade=foreground")
	s.kube.deployApps(load.App{Name: "never", Replicas: 6, CPU: "1", MaxUnavailable: "0"})
	s.pulumi.requireUpError("drain.timeout (4s) expired")
	s.kube.runKubectl("delete", "deployment", "never", "--cascade=foreground")
	s.kube.runKubectl("delete", "pdb", "never")
	assert.Empty(t, s.cloud.takeLifecycleEvents())

	// A new key creates a new pool, and the old key's pool is drained onto it.
	s.setPools(formatWebPool("a") + ", extra: {machineType: e2-standard-4, nodeCount: 1}")
	s.pulumi.runUp()
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, CPU: "1"})
	s.setPools("renamed: {machineType: e2-standard-8}")
	s.pulumi.runUp()
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
	assert.Equal(t, 4, observer.Record().Scheduled["app"])
	assert.Len(t, s.env.Cloud.Pools(), 2)
	for _, event := range s.cloud.takeWrites() {
		assert.NotEqual(t, unmanagedPool.Name, event.Name, "a pool that Poolshift did not create is never written to")
	}
}

func TestUntargetedAndProtectedPoolsAreNotDrained(t *testing.T) {
	t.Parallel()
	formatPools := func(token string) string {
		return formatWebPool(token) + ", jobs: {machineType: e2-standard-4, rotation: {token: " + token + "}}"
	}
	s := deployPools(t, formatPools("a"))
	observer := s.kube.deployApps(load.App{Name: "job", Replicas: 2, Edit: withPool("jobs")})
	jobsPool := s.cloud.requirePool("jobs").Name

	s.setPools(formatPools("b"))
	s.pulumi.runCommand("refresh", "--yes", "--skip-preview", "--run-program")
	assert.Empty(t, s.cloud.takeWrites())
	s.pulumi.runUp("--target", "**NodePool::main-web", "--target-dependents")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assert.Equal(t, jobsPool, s.cloud.requirePool("jobs").Name)

	storedPools := s.pulumi.listStoredPools()
	index := slices.IndexFunc(storedPools, func(r storedResource) bool { return r.Inputs["name"] == jobsPool })
	s.pulumi.runCommand("state", "protect", "--yes", storedPools[index].URN)
	s.setPools(formatWebPool("b"))
	s.pulumi.requireUpError("is protected")
	assert.Empty(t, s.cloud.takeWrites())
	assert.Zero(t, observer.Record().Scheduled["job"])
	s.kube.assertNoLeftoverChanges()
}

func TestAfterOptionOrdersRotations(t *testing.T) {
	t.Parallel()
	formatPools := func(token, after string) string {
		return "api: {machineType: e2-standard-4, nodeCount: 2, rotation: {token: " + token + "}, after: [" + after + "]}, " +
			formatWebPool(token) + ", web-canary: {machineType: e2-small, rotation: {token: " + token[:1] + "}}"
	}
	s := deployPools(t, formatPools("a1", "web"))
	observer := s.kube.deployApps(frontendApp)
	s.env.Cloud.SetQuota("CPUS", 26)
	s.setPools(formatPools("a2", ""))
	s.pulumi.requirePreviewError("the quota CPUS", "rotate the pools in sequence with `after`")
	s.setPools(formatPools("a2", "web"))
	s.pulumi.runCommand("up", "--yes")
	var steps []string
	for _, event := range s.cloud.takeWrites() {
		if event.Action != cloud.Update {
			steps = append(steps, event.Action+" "+event.Name[:3])
		}
	}
	assert.Equal(t, []string{"create web", "delete web", "create api", "delete api"}, steps)
	assertMinReadyPods(t, observer, map[string]int{"front": 4})
	assert.Equal(t, "emptied", s.pulumi.getOutputs().Pools["web"].LastRotation.Outcome)
	s.requireNoChanges()

	seed := s.pulumi.requireSeed()
	s.setPools(formatPools("b2", ""))
	s.pulumi.runUp("--target", "**NodePool::main-web", "--target-dependents")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents(), "the documented target rotates one pool")
	assert.Equal(t, seed, s.pulumi.requireSeed(), "the pools share one seed, which the targeted update does not replace")
}
