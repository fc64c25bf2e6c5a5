package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

// runShrink runs the hook before an in-place update of the pool web to nodeCount nodes.
func runShrink(stack *testStack, nodeCount int, injected faults) error {
	ctx, run := stack.startRun(injected)
	defer run.Close()
	pool := rollout.Pool{Name: stack.state["web"].pool, FixedSize: &nodeCount, Drain: stack.settings}
	desired := rollout.MutableSettings{Limit: capacity.NewLimit(&nodeCount, nil)}
	return run.failIfKilled(run.newStep().BeforeUpdate(ctx, pool, rollout.MutableSettings{}, desired))
}

func TestShrinkDeletesLeastDisruptiveNodes(t *testing.T) {
	lastCall := forEachKillPoint(t, 2, func(env *testEnv, callNumber int) bool {
		t := env.t
		stack := createSmallNodeStack(env, 0, dbApp, fake.App{Name: "web", Kind: fake.Deployment, Replicas: 3})
		stack.settings.ExtraNodes = nil
		originalPods := env.listPodUIDs(dbApp)
		if callNumber == 1 {
			require.ErrorContains(t, runShrink(stack, 1, faults{}), "insufficient capacity for its pods")
		}
		killed := runShrink(stack, 2, faults{killAtCall: callNumber}) != nil
		require.NoError(t, runShrink(stack, 2, faults{}), "after a kill at call %d", callNumber)

		// If the run was killed after it had deleted the nodes, FollowUp does the cleanup.
		ctx, run := stack.startRun(faults{})
		defer run.Close()
		name := stack.state["web"].pool
		pool := rollout.Pool{Name: name, Stored: name, HasReadyMarker: true, HasUnfinishedShrink: killed}
		require.NoError(t, run.newStep().FollowUp(ctx, pool))
		assert.Equal(t, 2, env.countNodes())
		assert.Equal(t, originalPods, env.listPodUIDs(dbApp))
		env.assertConverged(stack)
		return killed
	})
	require.Greater(t, lastCall, 30)
}
