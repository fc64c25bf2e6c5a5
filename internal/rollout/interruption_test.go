package rollout_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/rollout/fake"
)

func TestUpdateResumesAfterKillAtEveryCall(t *testing.T) {
	for _, test := range []struct {
		name   string
		tokens map[string]string
	}{
		{"rotation", map[string]string{"web": "second"}},
		{"renamed pool", map[string]string{"front": "first"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			lastCall := forEachKillPoint(t, 1, func(env *testEnv, callNumber int) bool {
				stack := env.createStack("web")
				env.deployApps(webApp, dbApp)
				stack.tokens = test.tokens
				err := stack.runUpdate(faults{killAtCall: callNumber})
				require.NoError(env.t, stack.runUpdate(faults{}), "after a kill at call %d", callNumber)
				env.assertConverged(stack)
				return err != nil
			})
			require.Greater(t, lastCall, 50)
		})
	}
}

func TestHealthyPoolOutsideStateIsKeptWithWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		stack.tokens["jobs"] = "first"
		isPoolCreated := func() bool { return len(env.cluster.ListPools()) == 2 }
		require.ErrorIs(t, stack.runUpdate(faults{killWhen: isPoolCreated}), fake.ErrKilled)
		require.Empty(t, stack.state["jobs"].pool)
		env.deployApps(webApp)

		delete(stack.tokens, "jobs")
		require.NoError(t, stack.runUpdate(faults{}))
		assert.Regexp(t, keptPoolWarning, env.log.String())
		assert.Len(t, env.cluster.ListPools(), 2)

		require.NoError(t, stack.deleteKeptPools())
		env.assertConverged(stack)
	})
}

func TestDrainIsUndoneBeforeCredentialsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(fake.App{Name: "app", Kind: fake.StatefulSet, Replicas: 2, MaxUnavailable: new(0)})
		stack.tokens["web"], stack.settings.Timeout.Duration = "second", time.Hour
		err := stack.runUpdate(faults{tokenLifetime: time.Hour})
		require.ErrorContains(t, err, "cannot be renewed")
		require.ErrorContains(t, err, "is kept, and is schedulable again")
		assert.Empty(t, env.cluster.ListDrainArtifacts())
		assert.Equal(t, poolAutoscaling, env.cluster.ListPools()[0].Autoscaling)
	})
}

func TestRunWaitsForControlPlaneOutageToEnd(t *testing.T) {
	for _, test := range []struct {
		name           string
		maxUnavailable int
		timeout        time.Duration
		expectsError   bool
	}{
		{"drain that succeeds", 1, time.Hour + 10*time.Second, false},
		{"drain that times out and is undone", 0, 10 * time.Second, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			app := fake.App{Name: "app", Kind: fake.StatefulSet, Replicas: 3, MaxUnavailable: &test.maxUnavailable}
			for callNumber := 1; callNumber < 100 && !t.Failed(); callNumber += 3 {
				synctest.Test(t, func(t *testing.T) {
					env := newTestEnv(t)
					stack := env.createStack("web")
					env.deployApps(app)
					stack.tokens["web"], stack.settings.Timeout.Duration = "second", test.timeout
					err := stack.runUpdate(faults{outageAtCall: callNumber})
					assert.Equal(t, test.expectsError, err != nil, "outage at call %d: %v", callNumber, err)
					assert.Empty(t, env.cluster.ListDrainArtifacts())
					assert.Equal(t, poolAutoscaling, env.cluster.ListPools()[0].Autoscaling)
				})
			}
		})
	}
}
