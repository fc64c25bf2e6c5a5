package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
)

// The workloads of the recordings in format version 2.
var (
	recordedDeployment  = load.App{Name: "app", Replicas: 2, MaxSurge: "2"}
	recordedStatefulSet = load.App{Name: "db", Replicas: 1, Stateful: true}
)

// prepareRotation creates the pools with an earlier token, deploys apps, and then configures stackFile's own token.
func prepareRotation(s *stack, stackFile string, apps ...load.App) {
	s.setConfig(strings.Replace(stackFile, "token: second", "token: first", 1))
	s.pulumi.runUp()
	s.kube.deployApps(apps...)
	s.setConfig(stackFile)
}

// countPods counts the pods that are detached, and the pods that are running and not terminating.
func countPods(s *stack) (detached, running int) {
	for _, pod := range s.kube.listPods() {
		if pod.Annotations[detachedAnnotation] != "" {
			detached++
		}
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			running++
		}
	}
	return detached, running
}

func TestVersion2FinishedRotationKeepsItsReport(t *testing.T) {
	t.Parallel()
	s, r := restoreRecording(t, "v2/rotations/finished", func(s *stack, stackFile string) {
		prepareRotation(s, stackFile, recordedDeployment, recordedStatefulSet)
		s.pulumi.runUp()
	})
	r.restoreKubernetesObjects()

	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites())
	report := s.pulumi.getOutputs().Pools["web"].LastRotation
	assert.Equal(t, []any{s.cloud.requirePool("web").Name, "emptied", 3},
		[]any{report.Successor, report.Outcome, report.Pods})
	requireOutputContains(t, s.kube.runKubectl("poolshift", "status", "-o", "json"), report.Pool, `"unfinished": false`,
		"StatefulSet default/db")
	s.requireNoChanges()
}

func TestVersion2RotationKilledWithDetachedPodsResumes(t *testing.T) {
	t.Parallel()
	s, r := restoreRecording(t, "v2/rotations/killed", func(s *stack, stackFile string) {
		// This PDB allows no eviction even once both replacements are Ready.
		app := recordedDeployment
		app.MinAvailable = "4"
		prepareRotation(s, stackFile, app, recordedStatefulSet)
		s.pulumi.startUp().waitUntil("both pods are detached and have running replacements", func() bool {
			detached, running := countPods(s)
			return detached == 2 && running >= 4
		}).killProcesses()
	})
	r.restoreKubernetesObjects()
	oldPool, successor := s.cloud.listPools("web")[0], s.cloud.listPools("web")[1].Name
	requireNodeState(s, oldPool.Name, true, "poolshift.io/cordoned")
	require.False(t, oldPool.Autoscaling != nil && oldPool.Autoscaling.Enabled)
	detached, _ := countPods(s)
	require.Equal(t, 2, detached)
	s.kube.runKubectl("delete", "pdb", "app")
	tracker := s.kube.startReadinessTracker()

	s.pulumi.runUp()
	assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
	assert.Equal(t, successor, s.cloud.requirePool("web").Name)
	assertRecordedAutoscaling(s, s.cloud.requirePool("web"))
	s.kube.assertReplicasReady(recordedDeployment, recordedStatefulSet)
	assert.Equal(t, 2, tracker.Histories()["Deployment default/app"].MinReady())
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}

func TestVersion2RollbackIsNotRetriedUntilTheWorkloadChanges(t *testing.T) {
	t.Parallel()
	s, r := restoreRecording(t, "v2/rotations/rolled-back", func(s *stack, stackFile string) {
		prepareRotation(s, stackFile, recordedDeployment, recordedStatefulSet)
		require.NoError(t, s.env.Cloud.LimitPodFaults("db"))
		s.cloud.setFault(cloud.PodsNeverStart, true)
		s.pulumi.requireError(upArgs)
	})
	r.restoreKubernetesObjects()
	successor := s.cloud.listPools("web")[1].Name
	requireNodeState(s, successor, true, "poolshift.io/cordoned")
	podsBefore := s.kube.listPods()

	// The stored digests of the config and of the workload must still match, or the update would stop db again.
	s.pulumi.requireUpError("StatefulSet default/db", "ImagePullBackOff")
	assert.Empty(t, s.cloud.takeWrites())
	for _, pod := range s.kube.listPods() {
		isOriginal := slices.ContainsFunc(podsBefore, func(original *corev1.Pod) bool { return original.UID == pod.UID })
		assert.True(t, isOriginal && pod.DeletionTimestamp == nil, "pod %s was restarted", pod.Name)
	}

	s.kube.runKubectl("rollout", "restart", "statefulset", "db")
	s.kube.runKubectl("rollout", "status", "statefulset", "db")
	s.pulumi.runUp()
	assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
	assert.Equal(t, successor, s.cloud.requirePool("web").Name)
	assertRecordedAutoscaling(s, s.cloud.requirePool("web"))
	s.kube.assertNoLeftoverChanges()
	s.requireNoChanges()
}
