package rollout_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

// createSmallNodeStack returns a stack whose pool has four nodes with two pod slots each, and whose next update rotates
// it within extraNodes. The fake cluster enforces that limit.
func createSmallNodeStack(env *testEnv, extraNodes int, apps ...fake.App) *testStack {
	env.t.Helper()
	env.podsPerNode = 2
	env.cluster.SetPodsPerNode(2)
	stack := env.createStack("web")
	require.NoError(env.t, fake.NewClient(env.cluster).GKE().ResizeNodePool(env.t.Context(), stack.state["web"].pool, 4))
	env.deployApps(apps...)
	env.cluster.SetMaxNodes(4 + extraNodes)
	stack.tokens["web"], stack.settings.ExtraNodes = "second", &extraNodes
	return stack
}

// createFullStack is createSmallNodeStack with a Deployment that uses every pod slot.
func createFullStack(env *testEnv, extraNodes int) *testStack {
	env.t.Helper()
	app := largeWebApp
	app.NoSurgeCapacity = extraNodes == 0
	return createSmallNodeStack(env, extraNodes, app)
}

// The fake cluster checks the node count, and that a Deployment with capacity to surge loses no Ready pod.
func TestBatchedRotationStaysWithinExtraNodes(t *testing.T) {
	for extraNodes := range 4 {
		t.Run(fmt.Sprint("extraNodes=", extraNodes), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := createFullStack(env, extraNodes)
				require.NoError(t, stack.runUpdate(faults{}))
				assert.Equal(t, 4, env.countNodes())
				env.assertConverged(stack)
			})
		})
	}
}

func TestZeroExtraNodesWithStrictPDBRejectsCreate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, app := newTestEnv(t), largeWebApp
		app.MaxUnavailable = new(1)
		err := createSmallNodeStack(env, 0, app).runUpdate(faults{})
		require.ErrorContains(t, err, "may have 1 down at once. "+raiseExtraNodesMessage+" 1")
		assert.Regexp(t, actionableErrorPattern, err.Error())
		assert.Len(t, env.cluster.ListPools(), 1)
	})
}

func TestBatchedRollbackScalesOldPoolUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := createFullStack(env, 1)
		stack.settings.Soak.Duration = 0
		crash := fake.PodFailure{Reason: "CrashLoopBackOff", After: 6 * time.Second}
		require.ErrorContains(t, stack.runUpdate(faults{podFailure: crash}), rolledBackMessage)
		time.Sleep(time.Minute)
		// The rollback leaves the pods that are still Ready on the new pool, and up to two of them crash later.
		assert.GreaterOrEqual(t, env.cluster.CountReadyPods("web"), 6)
		stack.tokens["web"] = "first"
		require.NoError(t, stack.runUpdate(faults{}))
		assert.Equal(t, 4, env.countNodes())
		env.assertConverged(stack)
	})
}

func TestBatchedRotationResumesAfterKill(t *testing.T) {
	for extraNodes := range 2 {
		t.Run(fmt.Sprint("extraNodes=", extraNodes), func(t *testing.T) {
			t.Parallel()
			lastCall := forEachKillPoint(t, 3, func(env *testEnv, callNumber int) bool {
				stack := createFullStack(env, extraNodes)
				killed := errors.Is(stack.runUpdate(faults{killAtCall: callNumber}), fake.ErrKilled)
				require.NoError(env.t, stack.runUpdate(faults{}), "after a kill at call %d", callNumber)
				assert.Equal(env.t, 4, env.countNodes(), "after a kill at call %d", callNumber)
				env.assertConverged(stack)
				return killed
			})
			require.Greater(t, lastCall, 100)
		})
	}
}

// createStackWithTwoOldPools returns a stack with two pools of two nodes each, which use all of drain.extraNodes. Its
// rotation was killed before it wrote the journal, so the next update drains both pools concurrently.
func createStackWithTwoOldPools(env *testEnv) *testStack {
	t := env.t
	t.Helper()
	env.cluster.SetNodeJoinDelay(3 * time.Second)
	stack := env.createStack("web")
	env.deployApps(largeWebApp, dbApp)
	env.cluster.SetMaxNodes(4)
	stack.tokens["web"], stack.settings.ExtraNodes = "second", new(2)
	holdsLease := func() bool { return len(env.cluster.ListObjects[kube.Object](kube.Leases)) > 0 }
	require.ErrorIs(t, stack.runUpdate(faults{killWhen: holdsLease}), fake.ErrKilled)
	require.Len(t, env.cluster.ListPools(), 2)
	require.Equal(t, 4, env.countNodes())
	require.Len(t, stack.state["web"].pendingDeletes, 1)
	require.Empty(t, env.cluster.ListObjects[kube.Object](kube.ConfigMaps), "the journal must not exist yet")
	stack.tokens["web"] = "third"
	return stack
}

func TestConcurrentRollbacksShareExtraNodes(t *testing.T) {
	for seconds := range 15 {
		crash := fake.PodFailure{Reason: "CrashLoopBackOff", After: time.Duration(seconds) * time.Second}
		t.Run("crash after "+crash.After.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := createStackWithTwoOldPools(env)
				require.ErrorContains(t, stack.runUpdate(faults{podFailure: crash}), rolledBackMessage)
				env.cluster.ClearPodFailures()
				time.Sleep(6 * time.Minute)
				stack.tokens["web"] = "last"
				require.NoError(t, stack.runUpdate(faults{}))
				env.assertConverged(stack)
			})
		})
	}
}

func TestUnregisteredVMCountsAgainstExtraNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := createStackWithTwoOldPools(env)
		// The first node that is deleted is replaced in its own pool, as in a rollback.
		var scaleUp sync.WaitGroup
		scaleUp.Go(func() {
			for env.countNodes() == 4 && t.Context().Err() == nil {
				time.Sleep(100 * time.Millisecond)
			}
			for _, pool := range env.cluster.ListPools()[:2] {
				assert.NoError(t, fake.NewClient(env.cluster).GKE().ResizeZone(t.Context(), pool, "", 2))
			}
		})
		require.ErrorContains(t, stack.runUpdate(faults{}), "an unfinished rotation is using the extra nodes")
		scaleUp.Wait()
		require.NoError(t, stack.runUpdate(faults{}))
		env.assertConverged(stack)
	})
}
