package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/load"
)

func TestDrainLosesNoLoadBalancerRequest(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	apps := load.NewNumberedApps(2, load.App{Name: "app", Replicas: 2, MaxSurge: "2"})
	s.kube.deployApps(apps...)
	s.kube.applyManifest(formatDaemonSet("ingress"))
	s.kube.waitForWorkloadsReady()
	createBalancer := func(app load.App, policy corev1.ServiceExternalTrafficPolicy) *load.Balancer {
		balancer, err := load.StartLoadBalancer(t.Context(), s.kube.getClient(), app, policy)
		require.NoError(t, err)
		return balancer
	}
	balancers := map[string]*load.Balancer{
		"Cluster": createBalancer(apps[0], "Cluster"), "Local": createBalancer(apps[1], "Local"),
		"a DaemonSet": createBalancer(load.App{Name: "ingress"}, "Local"),
	}

	s.setPools(formatWebPool("b"))
	requireOutputContains(t, s.pulumi.runUp(), "waiting for the load balancers to remove its nodes")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	s.kube.assertNoLeftoverChanges()
	// A load balancer can send to a deleted node until this interval ends. A later request proves that its client runs.
	time.Sleep(load.BalancerConvergenceTime)
	for name, balancer := range balancers {
		sentCount := balancer.Requests().Sent
		waitUntil(t, "the client of "+name+" sends a request", func() bool { return balancer.Requests().Sent > sentCount })
		assert.Zero(t, balancer.Requests().Failed, name)
	}

	// This is the positive control: with drain.enabled false, the same clients lose requests.
	s.setPools(formatWebPool("c", "drain: {enabled: false}"))
	s.pulumi.runUp()
	for name, balancer := range balancers {
		waitUntil(t, "a request to "+name+" fails", func() bool { return balancer.Requests().Failed > 0 })
	}
}
