package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
)

// batch is one round of a batched drain.
type batch struct {
	nodes []*corev1.Node
	// successorSizes is what the successor is scaled up to first.
	successorSizes capacity.ZoneSizes
	// usesOldNodes says that some of the pods need the other old nodes, which then remain schedulable.
	usesOldNodes bool
	// noSpareCapacity says that some pods fit nowhere until the batch has been deleted.
	noSpareCapacity bool
}

// batchPlanner chooses the next batch.
type batchPlanner struct {
	observer  plan.Observer
	simulator capacity.Simulator
	request   capacity.SchedulingRequest
	settings  plan.Settings
	// originalCount is how many nodes the old pool began with, and maxNodes how many it and its successor may have.
	originalCount, maxNodes int
}

// maxSingleNodeTrials bounds the nodes that are simulated one by one, each of which reads the whole cluster.
const maxSingleNodeTrials = 20

// listCandidates returns the old nodes by zone, and within a zone by cost. The zone with the fewest nodes comes first,
// so that a zone which has been started is finished.
func (p batchPlanner) listCandidates() []*corev1.Node {
	nodes := p.observer.ListNodesByCost(p.request.Draining.Pools[0], p.settings)
	remaining := capacity.CountNodesByZone(nodes)
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int {
		zoneA, zoneB := kubestate.GetZone(a), kubestate.GetZone(b)
		return cmp.Or(remaining[zoneA]-remaining[zoneB], cmp.Compare(zoneA, zoneB))
	})
	return nodes
}

// planNextBatch scales the successor as far ahead as drain.extraNodes allows, and takes as many old nodes as that
// replaces.
func (p batchPlanner) planNextBatch(ctx context.Context) (batch, error) {
	cache, pool, nodes := p.observer.Cache, p.request.Draining.Pools[0], p.listCandidates()
	extraNodes := *p.settings.ExtraNodes
	current, target := capacity.CountNodesByZone(cache.ListNodes(p.request.Successor.Name)), p.request.TargetSizes
	targetCount, deletedCount := max(1, target.Total()), p.originalCount-len(nodes)
	spareCount := max(0, p.maxNodes-len(nodes)-current.Total())
	addedCount := min(spareCount, extraNodes+(deletedCount*targetCount+p.originalCount-1)/p.originalCount-current.Total())
	zones := make([]string, len(nodes))
	for i, node := range nodes {
		zones[i] = kubestate.GetZone(node)
	}
	maxBatchSize := min(len(nodes), max(1, (current.Total()+addedCount)*p.originalCount/targetCount-deletedCount))
	if cache.HasMultiZoneStatefulPods(pool) {
		maxBatchSize = min(maxBatchSize, capacity.CountNodesByZone(nodes)[zones[0]])
	}
	old := capacity.FindPool(p.simulator.Cluster.NodePools, pool)
	option, err := p.simulator.BuildScaleUpOption(ctx, p.request.Successor, old, target)
	if err != nil {
		return batch{}, err
	}
	option.MaxNodes = min(option.MaxNodes, spareCount)
	for i := range option.Zones {
		option.Zones[i].PlannedNodes = 0
	}
	simulateBatch := func(usesOldNodes bool, nodes ...*corev1.Node) (planned batch, fits bool) {
		cordoned := slices.Clone(p.request.CordonedPools)
		if !usesOldNodes {
			cordoned = append(cordoned, pool)
		}
		result := scheduling.Simulate(cache, scheduling.Request{
			Draining: kubestate.NewNodeScope(pool, nodes...), CordonedPools: cordoned,
			ScaleUpOptions: []scheduling.ScaleUpOption{option},
		})
		needed := capacity.ZoneSizes(result.AddedNodes[0])
		sizes := current.AddNodes(needed).GrowToward(target, addedCount-needed.Total(), zones)
		// Until the successor has a node, only the other old nodes can take pods and traffic.
		planned = batch{nodes: nodes, successorSizes: sizes, usesOldNodes: usesOldNodes || sizes.Total() == 0}
		return planned, len(result.Unschedulable) == 0
	}
	for count := maxBatchSize; count > 0; count = min(count-1, count*4/5) {
		if planned, fits := simulateBatch(false, nodes[:count]...); fits {
			return planned, nil
		}
	}
	for _, usesOldNodes := range []bool{false, true} {
		for _, node := range nodes[:min(len(nodes), maxSingleNodeTrials)] {
			if planned, fits := simulateBatch(usesOldNodes, node); fits {
				return planned, nil
			}
		}
	}
	var excess string
	for _, node := range nodes {
		if excess = p.observer.ExplainExcessDisruption(node, p.settings); excess == "" {
			planned, _ := simulateBatch(true, node)
			planned.noSpareCapacity = true
			return planned, nil
		}
	}
	return batch{}, fmt.Errorf("drain.extraNodes: with %d, a node's pods are unschedulable until it is deleted, and "+
		"no node can be drained within its pods' disruption limits: %s. Raise it to %d", extraNodes, excess, extraNodes+1)
}

// CheckFirstBatch fails if a batched drain could not begin, and warns if its pods will have to wait for nodes.
func CheckFirstBatch(
	ctx context.Context, log Logger, observer plan.Observer, simulator capacity.Simulator,
	request capacity.SchedulingRequest, settings plan.Settings,
) error {
	nodeCount := len(observer.Cache.ListNodes(request.Draining.Pools[0]))
	if settings.ExtraNodes == nil || nodeCount == 0 {
		return nil
	}
	maxNodes := computeNodeLimit(nodeCount, request.TargetSizes, settings)
	first, err := batchPlanner{observer, simulator, request, settings, nodeCount, maxNodes}.planNextBatch(ctx)
	if first.noSpareCapacity && settings.RefuseDowntime {
		return fmt.Errorf("drain.downtime is refuse, and with drain.extraNodes set to %d, pods would be down until "+
			"their nodes exist; raise drain.extraNodes", *settings.ExtraNodes)
	} else if first.noSpareCapacity {
		log.Warnf("with drain.extraNodes set to %d, there is no capacity for a surge, or to verify the new pool: "+
			"each node's pods are evicted within their disruption limits, and are down until its replacement is Ready",
			*settings.ExtraNodes)
	}
	return err
}
