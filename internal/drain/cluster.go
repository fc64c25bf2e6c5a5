// Package drain is the controller that moves pods off nodes without violating any workload's disruption limit. Package
// plan makes its decisions. It knows Kubernetes and GKE's node labels, and neither Pulumi nor Google's APIs.
package drain

import (
	"context"
	"time"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
)

// Cluster holds the parts that read and change one Kubernetes cluster. Use one for all of a cluster's pools, so that
// pools which drain together share each workload's disruption limit.
type Cluster struct {
	API        kube.API
	Cache      *kubestate.Cache
	Marker     *nodeops.Marker
	Excluder   *nodeops.Excluder
	Observer   plan.Observer
	Detacher   Detacher
	Outages    *OutageTracker
	Controller *Controller
}

// Connect starts the watches and the controller, and returns once the cache has synced. They run until Close.
func Connect(ctx context.Context, api kube.API) (*Cluster, error) {
	cache := kubestate.NewCache()
	c := &Cluster{
		API: api, Cache: cache, Marker: nodeops.NewMarker(api, cache), Detacher: Detacher{api, cache},
		Outages: newOutageTracker(),
	}
	c.Excluder = nodeops.NewExcluder(c.Marker)
	c.Observer = plan.Observer{Cache: cache, IsExclusionPropagated: c.Excluder.IsExclusionPropagated}
	c.Controller = newController(c)
	if err := cache.Start(ctx, api); err != nil {
		c.Close()
		return nil, err
	}
	c.Controller.startWorkers()
	return c, nil
}

// Close stops the watches and the controller, and waits until they have ended.
func (c *Cluster) Close() {
	c.Cache.Close()
	c.Marker.Close()
	c.Controller.stopWorkers()
}

// SurveyScope predicts what draining scope would do, and changes nothing. With dryRunDetach it also asks admission
// control, once for each workload, whether its pods could be detached.
func (c *Cluster) SurveyScope(
	ctx context.Context, scope kubestate.Scope, settings plan.Settings, dryRunDetach bool,
) plan.Survey {
	return c.Observer.SurveyScope(scope, settings, func(observations []plan.Observation) {
		if dryRunDetach {
			c.Detacher.dryRunDetach(ctx, observations)
		}
	})
}

// CleanUpKilledRun reattaches the pods that a killed run left detached, on any pool, and undoes its resync triggers. No
// drain may be running.
func (c *Cluster) CleanUpKilledRun(ctx context.Context) error {
	if err := c.Excluder.UndoResyncTriggers(ctx); err != nil {
		return err
	}
	pools := map[string]bool{}
	for _, pod := range c.Cache.Pods.List() {
		if needsReattach(pod) && c.Cache.GetPodPool(pod) != "" {
			pools[c.Cache.GetPodPool(pod)] = true
		}
	}
	for pool := range pools {
		if err := c.Detacher.ReattachPool(ctx, pool); err != nil {
			return err
		}
	}
	if len(pools) > 0 {
		// The ReplicaSets now delete their surplus pods, which a drain must not count as available.
		time.Sleep(controllerLag)
	}
	return nil
}
