package rollout_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/rollout/fake"
)

func addLoadBalancer(app fake.App, policy corev1.ServiceExternalTrafficPolicy) fake.App {
	app.TrafficPolicy = policy
	return app
}

// The fake cluster checks each eviction and each node deletion against the load balancers' backends.
func TestNodesAreExcludedFromLoadBalancersBeforeDeletion(t *testing.T) {
	for _, policy := range []corev1.ServiceExternalTrafficPolicy{"Cluster", "Local"} {
		t.Run("externalTrafficPolicy="+string(policy), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(addLoadBalancer(webApp, policy), addLoadBalancer(queueApp, policy), addLoadBalancer(dbApp, policy))
				stack.tokens["web"], stack.settings.Timeout.Duration = "second", time.Hour
				require.NoError(t, stack.runUpdate(faults{}))
				env.assertConverged(stack)
			})
		})
	}
}

func TestDrainWithoutLoadBalancerSkipsExclusionDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(fake.App{Name: "web", Kind: fake.Deployment, Replicas: 1})
		stack.tokens["web"], stack.settings.Soak.Duration = "second", 0
		start := time.Now()
		require.NoError(t, stack.runUpdate(faults{}))
		assert.Less(t, time.Since(start), 30*time.Second, "the run must not include the wait for a load balancer")
	})
}

func TestRollbackRemovesLoadBalancerExclusion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(addLoadBalancer(webApp, "Cluster"))
		hasExcludedNode := func() bool {
			return slices.ContainsFunc(env.listNodes(), func(node *corev1.Node) bool {
				return node.Labels[corev1.LabelNodeExcludeBalancers] != ""
			})
		}
		stack.tokens["web"], stack.settings.Soak = "second", nil
		hadExcludedNode := false
		recordExclusion := func(int) { hadExcludedNode = hadExcludedNode || hasExcludedNode() }
		require.ErrorContains(t, stack.runUpdate(faults{podFailure: lateCrash, onCall: recordExclusion}), rolledBackMessage)
		assert.True(t, hadExcludedNode)
		assert.False(t, hasExcludedNode())
	})
}
