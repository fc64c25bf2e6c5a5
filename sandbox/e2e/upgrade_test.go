package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/load"
)

// stateOnlyTypes are the types of the resources that exist only in state, which an upgrade may create or update.
var stateOnlyTypes = []string{
	"pulumi:index:Stash", "random:index/randomId:RandomId", "pulumi:providers:random", "pulumi:providers:rancher2",
}

func TestReleasedStateOpensWithNoWrite(t *testing.T) {
	t.Parallel()
	stackFiles, err := filepath.Glob(recordingsDir + "*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, stackFiles)
	version2Files, err := filepath.Glob(recordingsDir + "v2/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, version2Files)
	for _, path := range slices.Concat(stackFiles, version2Files) {
		name := strings.TrimSuffix(strings.TrimPrefix(path, recordingsDir), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, r := restoreRecording(t, name, runInitialUpdate)
			steps := runUpAndListSteps(s)
			assert.Empty(t, s.cloud.takeWrites())
			for _, step := range steps {
				isCreateOrUpdate := step.Op == apitype.OpCreate || step.Op == apitype.OpUpdate
				isAllowedChange := slices.Contains(stateOnlyTypes, step.Type) && isCreateOrUpdate
				assert.True(t, step.Op == apitype.OpSame || isAllowedChange, "%s %s: %v", step.Op, step.URN, step.Diffs)
			}
			for _, resource := range r.resources {
				hasStep := slices.ContainsFunc(steps, func(step apitype.StepEventMetadata) bool { return step.URN == resource.URN })
				assert.True(t, hasStep || strings.HasPrefix(resource.Type, "pulumi:providers:"), "the update has no step for %s",
					resource.URN)
			}
			s.requireNoChanges()
		})
	}
}

func runInitialUpdate(s *stack, _ string) { s.pulumi.runUp() }

// runUpAndListSteps runs an update, and returns the engine's step for each resource.
func runUpAndListSteps(s *stack) (steps []apitype.StepEventMetadata) {
	s.t.Helper()
	output, err := s.env.NewCommand(s.t.Context(), "pulumi", slices.Concat(upArgs, []string{"--json"})...).Output()
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var event apitype.EngineEvent
		require.NoError(s.t, decoder.Decode(&event))
		if event.ResourcePreEvent != nil {
			steps = append(steps, event.ResourcePreEvent.Metadata)
		}
		if event.DiagnosticEvent != nil && event.DiagnosticEvent.Severity == "error" {
			s.t.Log(event.DiagnosticEvent.Message)
		}
	}
	require.NoError(s.t, err)
	return steps
}

// removePool removes a pool's line from a stack file.
func removePool(pool, stackFile string) string {
	return regexp.MustCompile(`(?m)^ +`+pool+`: .*\n`).ReplaceAllString(stackFile, "")
}

// killDuringDrain deploys the config before, and kills the update to after while a PodDisruptionBudget blocks the drain
// of the web pool.
func killDuringDrain(s *stack, before, after string) {
	s.setConfig(before)
	s.pulumi.runUp()
	deployAppsOnPool(s, s.cloud.requirePool("web").Name, load.App{Name: "app", Replicas: 2, MaxUnavailable: "0"})
	s.setConfig(after)
	update := s.pulumi.startUp()
	update.waitForOutput("0 of 2 pods moved").killProcesses()
}

// deployAppsOnPool deploys apps on one pool, without a node selector.
func deployAppsOnPool(s *stack, pool string, apps ...load.App) *load.Observer {
	s.t.Helper()
	otherNodes := "--selector=cloud.google.com/gke-nodepool!=" + pool
	s.kube.runKubectl("cordon", otherNodes)
	defer s.kube.runKubectl("uncordon", otherNodes)
	return s.kube.deployApps(apps...)
}

// requireNodeState requires every node of pool to have the given cordon state and exactly these annotation keys.
func requireNodeState(s *stack, pool string, cordoned bool, annotations ...string) {
	s.t.Helper()
	nodes := s.kube.listPoolNodes(pool)
	require.NotEmpty(s.t, nodes)
	for _, node := range nodes {
		require.Equal(s.t, cordoned, node.Spec.Unschedulable, node.Name)
		require.ElementsMatch(s.t, annotations, slices.Collect(maps.Keys(node.Annotations)), node.Name)
	}
}

// restorePartialDrain deploys app on the oldest web pool, and restores the node patches of the update that was killed
// while draining that pool.
func (r *recording) restorePartialDrain(app load.App) (oldPool string, observer *load.Observer) {
	s := r.stack
	s.t.Helper()
	pool := s.cloud.listPools("web")[0]
	observer = deployAppsOnPool(s, pool.Name, app)
	r.restoreNodePatches()
	requireNodeState(s, pool.Name, true, "poolshift.io/cordoned", "poolshift.io/autoscaling")
	require.False(s.t, pool.Autoscaling != nil && pool.Autoscaling.Enabled)
	return pool.Name, observer
}

// assertRecordedAutoscaling asserts that a pool's autoscaler is enabled, with the limits of the web pool in the
// recordings.
func assertRecordedAutoscaling(s *stack, pool *container.NodePool) {
	s.t.Helper()
	require.NotNil(s.t, pool.Autoscaling)
	assert.Equal(s.t, []any{true, int64(2), int64(5)},
		[]any{pool.Autoscaling.Enabled, pool.Autoscaling.MinNodeCount, pool.Autoscaling.MaxNodeCount})
}

func restoreKilledRotation(t *testing.T) (*stack, *recording) {
	t.Helper()
	s, r := restoreRecording(t, "killed/rotation", func(s *stack, stackFile string) {
		killDuringDrain(s, strings.Replace(stackFile, "token: second", "token: first", 1), stackFile)
	})
	require.Len(t, s.pulumi.listStoredPools(), 2)
	requireOutputContains(s.t, s.pulumi.runCommand("stack", "export"), `"type": "deleting"`)
	return s, r
}

func TestReleasedRotationResumes(t *testing.T) {
	t.Parallel()
	s, r := restoreKilledRotation(t)
	_, observer := r.restorePartialDrain(load.App{Name: "app", Replicas: 4, MaxUnavailable: "1"})
	successor := s.cloud.listPools("web")[1].Name
	requireNodeState(s, successor, false, "poolshift.io/pinned", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
	// One pod had moved already.
	s.kube.runKubectl("delete", "pod", s.kube.listPods()[0].Name)
	require.NoError(t, observer.WaitUntilReady(t.Context()))

	s.pulumi.runUp()
	assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
	assert.Equal(t, successor, s.cloud.requirePool("web").Name)
	assertRecordedAutoscaling(s, s.cloud.requirePool("web"))
	assertMinReadyPods(t, observer, map[string]int{"app": 3})
	assert.Equal(t, 4, observer.Record().Scheduled["app"], "each pod moves once")
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}

// The old pool's autoscaler settings are known only from the annotation on its nodes.
func TestReleasedBlockedRotationRestoresOldPool(t *testing.T) {
	t.Parallel()
	s, r := restoreKilledRotation(t)
	_, observer := r.restorePartialDrain(load.App{Name: "app", Replicas: 2, MaxUnavailable: "0"})
	s.setConfig(strings.Replace(r.stackFile, "rotation:", shortDrainTimeout+", rotation:", 1))
	s.pulumi.requireUpError("drain.timeout (4s) expired")
	assert.Empty(t, s.cloud.takeLifecycleEvents())
	assertRecordedAutoscaling(s, s.cloud.listPools("web")[0])
	assertMinReadyPods(t, observer, map[string]int{"app": 2})
	s.kube.assertNoLeftoverChanges()
}

func TestReleasedRemovalIsReverted(t *testing.T) {
	t.Parallel()
	s, r := restoreRecording(t, "killed/removal", func(s *stack, stackFile string) {
		killDuringDrain(s, stackFile, removePool("web", stackFile))
	})
	oldPool, observer := r.restorePartialDrain(load.App{Name: "app", Replicas: 2})

	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeLifecycleEvents())
	assert.Equal(t, oldPool, s.cloud.requirePool("web").Name)
	assertRecordedAutoscaling(s, s.cloud.requirePool("web"))
	assert.Zero(t, observer.Record().Scheduled["app"], "no pod moves")
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}

// If a pool is removed from the config in the first update after an upgrade, its drain settings are only in the
// released state.
func TestReleasedDrainSettingsApply(t *testing.T) {
	t.Parallel()
	t.Run("force and no surge", func(t *testing.T) {
		t.Parallel()
		s, r := restoreRecording(t, "attached", runInitialUpdate)
		batch := s.cloud.requirePool("batch").Name
		deployAppsOnPool(s, batch, load.App{Name: "single", Replicas: 1})
		// Only force moves a pod that has no controller.
		s.kube.applyManifest(`{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {kind: bare}},
  spec: {nodeName: ` + s.kube.listPoolNodes(batch)[0].Name + `, containers: [{name: c, image: app}]}}`)
		s.kube.waitForPodPhase("bare", 1, corev1.PodRunning)
		tracker := s.kube.startReadinessTracker()

		s.setConfig(removePool("batch", r.stackFile))
		require.NotContains(t, s.pulumi.runPreview(), blockedPhrase)
		s.pulumi.runUp()
		assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
		s.kube.waitForWorkloadsReady()
		assert.Equal(t, 1, tracker.Histories()["Deployment default/single"].MaxTotal(), "it does not surge")
		s.kube.assertNoLeftoverChanges()
		s.requireNoChanges()
	})
	// The batch pool's timeout of 45 minutes is too long for a test, so another pool was recorded with four seconds.
	t.Run("timeout", func(t *testing.T) {
		t.Parallel()
		s, r := restoreRecording(t, "attached", runInitialUpdate)
		deployAppsOnPool(s, s.cloud.requirePool("brief").Name, load.App{Name: "never", Replicas: 2, MaxUnavailable: "0"})
		s.setConfig(removePool("brief", r.stackFile))
		s.pulumi.requireUpError("drain.timeout (4s) expired")
		assert.Empty(t, s.cloud.takeLifecycleEvents())
	})
}
