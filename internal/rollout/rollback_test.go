package rollout_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

// lateCrash makes pods crash after they have been Ready for a minute, which is within the default drain.soak.
var lateCrash = fake.PodFailure{Reason: "CrashLoopBackOff", After: time.Minute}

func TestRollbackReplacesNoPodIfNoneStartsOnNewPool(t *testing.T) {
	for _, reason := range []string{"ImagePullBackOff", "CrashLoopBackOff", "ContainerCreating"} {
		t.Run(reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(dbApp, cacheApp, queueApp, webApp)
				originalPods := env.listPodUIDs(env.apps...)
				stack.tokens["web"] = "second"
				for range 2 {
					err := stack.runUpdate(faults{podFailure: fake.PodFailure{Reason: reason}})
					require.ErrorContains(t, err, "Deployment default/web does not run on web-abcdef-000002")
					require.ErrorContains(t, err, "No workload has lost a Ready pod")
					assert.ElementsMatch(t, originalPods, env.listPodUIDs(env.apps...))
					pools := env.cluster.ListPools()
					assert.Equal(t, poolAutoscaling, pools[0].Autoscaling, "old pool")
					assert.Nil(t, pools[1].Autoscaling, "new pool")
				}
				env.cluster.ClearPodFailures()
				require.NoError(t, stack.runUpdate(faults{}))
				env.assertConverged(stack)
			})
		})
	}
}

func TestRollbackAfterDowntimeBlocksRetriesUntilChange(t *testing.T) {
	for _, test := range []struct {
		name        string
		applyChange func(*testStack)
	}{
		{"new token", func(stack *testStack) { stack.tokens["web"] = "third" }},
		{"new drain settings", func(stack *testStack) { stack.settings.Timeout.Duration++ }},
		{"new workload revision", func(stack *testStack) {
			stack.env.cluster.StartRollout("cache")
			time.Sleep(time.Minute)
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(cacheApp, webApp)
				stack.tokens["web"] = "second"
				err := stack.runUpdate(faults{podFailure: fake.PodFailure{Reason: "CrashLoopBackOff", OnlyApp: "cache"}})
				require.ErrorContains(t, err, "lost Ready pods, and are serving again:\n  - Deployment default/cache")
				env.assertAppsHealthy()

				env.cluster.ClearPodFailures()
				restoredPods := env.listPodUIDs(cacheApp)
				require.ErrorContains(t, stack.runUpdate(faults{}), "CrashLoopBackOff, "+repeatedFailureMessage)
				assert.Equal(t, restoredPods, env.listPodUIDs(cacheApp))

				test.applyChange(stack)
				require.NoError(t, stack.runUpdate(faults{}))
				env.assertConverged(stack)
			})
		})
	}
}

func TestCrashDuringSoakTriggersRollback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(fake.App{Name: "web", Kind: fake.Deployment, Replicas: 1}, dbApp)
		stack.tokens["web"], stack.settings.Soak = "second", nil
		require.ErrorContains(t, stack.runUpdate(faults{podFailure: lateCrash}), rolledBackMessage)
		for range 10 {
			env.assertAppsHealthy()
			time.Sleep(20 * time.Second)
		}
	})
}

// killDuringDrain kills a rotation while a pod of webApp is detached and a pod of queueApp is being replaced.
func killDuringDrain(stack *testStack) {
	env := stack.env
	env.t.Helper()
	isMovingBothApps := func() bool {
		pods := env.cluster.ListObjects[*corev1.Pod](kube.Pods)
		return env.isBelowReplicaCount(queueApp) && slices.ContainsFunc(pods, kubestate.IsDetached)
	}
	require.ErrorIs(env.t, stack.runUpdate(faults{killWhen: isMovingBothApps}), fake.ErrKilled)
	require.True(env.t, isMovingBothApps())
	require.True(env.t, env.listNodes()[0].Spec.Unschedulable, "the old pool is cordoned")
	require.NotEmpty(env.t, env.cluster.ListDrainArtifacts())
}

func TestRevertedTokenNeverCreatesThirdPool(t *testing.T) {
	for _, test := range []struct {
		name         string
		failRotation func(*testStack)
	}{
		{"after a rollback", func(stack *testStack) {
			err := stack.runUpdate(faults{podFailure: fake.PodFailure{Reason: "ImagePullBackOff"}})
			require.ErrorContains(stack.env.t, err, rolledBackMessage)
		}},
		{"after a failed delete", func(stack *testStack) {
			require.ErrorIs(stack.env.t, stack.runUpdate(faults{deleteFails: true}), errDeleteDenied)
		}},
		{"after a kill during the drain", killDuringDrain},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(webApp, queueApp)
				stack.tokens["web"] = "second"
				test.failRotation(stack)
				require.Len(t, env.cluster.ListPools(), 2)

				stack.tokens["web"] = "first"
				maxPoolCount := 0
				recordPoolCount := func(int) { maxPoolCount = max(maxPoolCount, len(env.cluster.ListPools())) }
				require.NoError(t, stack.runUpdate(faults{onCall: recordPoolCount}))
				assert.Equal(t, 2, maxPoolCount)
				env.assertConverged(stack)
			})
		})
	}
}

func TestRollbackResumesAfterKillAtEveryCall(t *testing.T) {
	t.Parallel()
	crash := fake.PodFailure{Reason: "CrashLoopBackOff", OnlyApp: "db"}
	lastCall := forEachKillPoint(t, 1, func(env *testEnv, callNumber int) bool {
		stack := env.createStack("web")
		env.deployApps(webApp, dbApp)
		stack.tokens["web"] = "second"
		killed := errors.Is(stack.runUpdate(faults{podFailure: crash, killAtCall: callNumber}), fake.ErrKilled)
		err := stack.runUpdate(faults{podFailure: crash})
		require.ErrorContains(env.t, err, rolledBackMessage, "after a kill at call %d", callNumber)
		env.assertAppsHealthy()
		stack.tokens["web"] = "third"
		require.NoError(env.t, stack.runUpdate(faults{}), "after a kill at call %d", callNumber)
		env.assertConverged(stack)
		return killed
	})
	require.Greater(t, lastCall, 80)
}
