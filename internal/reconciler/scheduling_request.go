package reconciler

import (
	"context"
	"fmt"
	"slices"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/textformat"
)

// NewSchedulingRequest builds the scheduling simulation's input for a drain, whose pool must exist.
func (r Reconciler) NewSchedulingRequest(
	ctx context.Context, cluster *drain.Cluster, gkeCluster *container.Cluster, request DrainRequest,
	stored *journal.Journal,
) (result capacity.SchedulingRequest, err error) {
	result = capacity.SchedulingRequest{
		Draining:      kubestate.NewPoolScope(request.Pool),
		CordonedPools: r.listOtherDrainingPools(cluster.Cache, gkeCluster, request),
		Successor:     capacity.FindPool(gkeCluster.NodePools, request.Successor),
		TargetSizes:   stored.GetOrCreateEntry(request.Successor).OriginalSizes,
	}
	switch owner := r.Pools.findCurrent(request.Successor); {
	case request.Limit != nil:
		result.Draining = chooseSurplusNodes(cluster.Observer, request)
	case result.Successor != nil && owner != nil:
		// Its autoscaler may be disabled for now.
		result.Successor = new(*result.Successor)
		result.Successor.Autoscaling = owner.Autoscaling
		oldSizes := stored.GetOrCreateEntry(request.Pool).OriginalSizes
		if oldSizes == nil {
			oldSizes = capacity.CountNodesByZone(cluster.Cache.ListNodes(request.Pool))
		}
		old := capacity.FindPool(gkeCluster.NodePools, request.Pool)
		result.TargetSizes, err = capacity.ComputeTargetSizes(ctx, r.Cloud, old, oldSizes, result.Successor, owner.FixedSize)
	}
	return result, err
}

// listOtherDrainingPools returns the other pools that are about to be deleted. It omits a pool whose successor is not
// Ready yet, since that pool may be kept.
func (r Reconciler) listOtherDrainingPools(
	cache *kubestate.Cache, gkeCluster *container.Cluster, request DrainRequest,
) []string {
	isReady := func(name string) bool {
		pool := capacity.FindPool(gkeCluster.NodePools, name)
		return pool != nil && pool.Status == "RUNNING" &&
			!slices.ContainsFunc(cache.ListNodes(name), func(node *corev1.Node) bool { return !kubestate.IsNodeReady(node) })
	}
	var pools []string
	for pool, successor := range request.OtherDrains {
		if successor == "" || isReady(successor) {
			pools = append(pools, pool)
		}
	}
	for _, pool := range r.Session.listDrainingPools() {
		if _, listed := request.OtherDrains[pool]; !listed {
			pools = append(pools, pool)
		}
	}
	return slices.DeleteFunc(capacity.FilterExistingPools(gkeCluster, pools), func(pool string) bool {
		return pool == request.Pool || pool == request.Successor || r.Session.hasFailed(pool)
	})
}

// chooseSurplusNodes returns the nodes that exceed request's limit: in each zone, those whose drain is least
// disruptive.
func chooseSurplusNodes(observer plan.Observer, request DrainRequest) kubestate.Scope {
	nodes := observer.ListNodesByCost(request.Pool, *request.Settings)
	current := capacity.CountNodesByZone(nodes)
	desired := current.ClampToLimit(0, *request.Limit)
	var surplus []*corev1.Node
	for _, node := range nodes {
		if zone := kubestate.GetZone(node); current[zone] > desired[zone] {
			current[zone]--
			surplus = append(surplus, node)
		}
	}
	return kubestate.NewNodeScope(request.Pool, surplus...)
}

// CheckDowntimeAllowed enforces drain.downtime: refuse.
func CheckDowntimeAllowed(survey plan.Survey, settings plan.Settings) error {
	if down := survey.FormatFindings(plan.EffectDowntime); len(down) > 0 && settings.RefuseDowntime {
		return fmt.Errorf("drain.downtime is refuse, and these workloads would be down while they restart:%s",
			textformat.FormatList(down))
	}
	return nil
}
