package bench

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// benchmarkTraffic measures no durations, so its test environments run in parallel.
func (s suite) benchmarkTraffic() error {
	methods := []struct {
		name  string
		drain drainMethod
		cells []any
	}{
		{name: "Poolshift", drain: s.newSurgeMethod("")},
		{name: "Plain create-first", drain: s.newRotationMethod("enabled: false")},
		{name: "`kubectl drain`, then a delete", drain: s.drainAndDeletePool},
	}
	var group errgroup.Group
	for i := range methods {
		group.Go(func() (err error) {
			methods[i].cells, err = s.countFailedRequests(methods[i].drain)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.printHeader("Failed requests through a simulated load balancer, while 4 nodes are replaced",
		"Method", "`externalTrafficPolicy: Cluster`", "`Local`")
	for _, method := range methods {
		s.printRow(append([]any{method.name}, method.cells...)...)
	}
	return nil
}

// countFailedRequests runs drain under traffic, and returns one table cell for each externalTrafficPolicy.
func (s suite) countFailedRequests(drain drainMethod) (cells []any, err error) {
	const nodeCount = 4
	options := s.options
	options.PodStart = 2 * time.Second
	err = s.runWithStack(options, formatSinglePoolStackFile(nodeCount, ""), func(env *testenv.Environment) error {
		apps := load.NewNumberedApps(2, load.App{Name: "app", Replicas: 4, MaxUnavailable: "1", MaxSurge: "2"})
		if _, err := startApps(env, apps); err != nil {
			return err
		}
		controlPlane := env.ControlPlane()
		var balancers []*load.Balancer
		for i, policy := range []corev1.ServiceExternalTrafficPolicy{"Cluster", "Local"} {
			balancer, err := load.StartLoadBalancer(controlPlane.Context(), controlPlane.Client, apps[i], policy)
			if err != nil {
				return err
			}
			balancers = append(balancers, balancer)
		}
		if err := drain(env, nodeCount); err != nil {
			return err
		}
		time.Sleep(load.BalancerConvergenceTime)
		for _, balancer := range balancers {
			requests := balancer.Requests()
			cells = append(cells, fmt.Sprintf("%d of %d", requests.Failed, requests.Sent))
		}
		return nil
	})
	return cells, err
}
