package capacity

import (
	"context"
	"fmt"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
	"github.com/poolshift/poolshift/internal/textformat"
)

// Simulator runs the scheduling simulation with the nodes that a cluster's pools could add.
type Simulator struct {
	Cloud   Cloud
	Cache   *kubestate.Cache
	Cluster *container.Cluster
	// ListPlannedPools returns those that a preview would create, and that replace no other. It is called as late as
	// possible, since other pools' hooks run concurrently.
	ListPlannedPools func() []*container.NodePool
}

// SchedulingRequest says which nodes are drained, and where their pods can be scheduled.
type SchedulingRequest struct {
	Draining kubestate.Scope
	// CordonedPools are other pools that accept no pods.
	CordonedPools []string
	// Successor may be nil, or may not exist yet. TargetSizes is its size, or the size that it will be scaled up to.
	Successor   *container.NodePool
	TargetSizes ZoneSizes
}

// SimulateDrain schedules the pods of request, and fails if a pod must not be drained by this run. It also returns the
// successor's scale-up option, which is the first of the result.
func (s Simulator) SimulateDrain(
	ctx context.Context, request SchedulingRequest,
) (result scheduling.Result, successorOption scheduling.ScaleUpOption, err error) {
	if err := checkDrainable(s.Cache, request.Draining); err != nil {
		return result, successorOption, err
	}
	i := slices.IndexFunc(request.Draining.Pools, func(name string) bool { return len(s.Cache.ListNodes(name)) > 0 })
	if i < 0 {
		return scheduling.Result{AddedNodes: make([]map[string]int, 1)}, successorOption, nil
	}
	old := FindPool(s.Cluster.NodePools, request.Draining.Pools[i])
	if request.Successor != nil {
		if successorOption, err = s.BuildScaleUpOption(ctx, request.Successor, old, request.TargetSizes); err != nil {
			return result, successorOption, err
		}
	}
	simulation := scheduling.Request{
		Draining: request.Draining, CordonedPools: request.CordonedPools,
		ScaleUpOptions: []scheduling.ScaleUpOption{successorOption},
	}
	if result = scheduling.Simulate(s.Cache, simulation); len(result.Unschedulable) == 0 {
		return result, successorOption, nil
	}
	// The other pools' options cost API calls, so they are built only when they are needed.
	otherOptions, err := s.listScaleUpOptions(ctx, old, func(pool *container.NodePool) bool {
		isSuccessor := request.Successor != nil && pool.Name == request.Successor.Name
		return !isSuccessor && !slices.Contains(request.Draining.Pools, pool.Name) &&
			!slices.Contains(request.CordonedPools, pool.Name)
	})
	simulation.ScaleUpOptions = append(simulation.ScaleUpOptions, otherOptions...)
	return scheduling.Simulate(s.Cache, simulation), successorOption, err
}

// SimulateNodeChanges is scheduling.SimulateNodeChanges with the nodes that the unchanged pools could add. What a pool
// that is being changed would add is not known, so it is not counted.
func (s Simulator) SimulateNodeChanges(
	ctx context.Context, pool *container.NodePool, changes map[string]scheduling.NodeChange,
) ([]string, error) {
	options, err := s.listScaleUpOptions(ctx, pool, func(other *container.NodePool) bool {
		_, isChanging := changes[other.Name]
		return !isChanging
	})
	return scheduling.SimulateNodeChanges(s.Cache, pool.Name, changes, options), err
}

// listScaleUpOptions returns the option of each existing or planned pool that is healthy and that include accepts.
func (s Simulator) listScaleUpOptions(
	ctx context.Context, old *container.NodePool, include func(*container.NodePool) bool,
) (options []scheduling.ScaleUpOption, err error) {
	pools := slices.Clone(s.Cluster.NodePools)
	for _, planned := range s.ListPlannedPools() {
		pool := *planned
		if len(pool.Locations) == 0 {
			pool.Locations = s.Cluster.Locations
		}
		pools = append(pools, &pool)
	}
	for _, pool := range pools {
		if !include(pool) || IsFailed(pool) {
			continue
		}
		var initialSizes ZoneSizes
		if pool.Status == "" {
			initialSizes = NewUniformSizes(pool, int(pool.InitialNodeCount))
		}
		option, err := s.BuildScaleUpOption(ctx, pool, old, initialSizes)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	return options, nil
}

// BuildScaleUpOption describes the nodes that pool could still add, of which those up to target are planned. The option
// has no zones unless old has a node, which predictNode needs.
func (s Simulator) BuildScaleUpOption(
	ctx context.Context, pool, old *container.NodePool, target ZoneSizes,
) (scheduling.ScaleUpOption, error) {
	nodes, oldNodes := s.Cache.ListNodes(pool.Name), s.Cache.ListNodes(old.Name)
	current := CountNodesByZone(nodes)
	maxSizes := current.RaiseTo(target)
	option := scheduling.ScaleUpOption{MaxNodes: maxSizes.Total() - len(nodes)}
	if limit := GetPoolLimit(pool); HasAutoscaler(pool) {
		maxSizes = maxSizes.RaiseTo(NewUniformSizes(pool, limit.PerZone))
		option.MaxNodes = max(option.MaxNodes, min(maxSizes.Total(), limit.Total)-len(nodes))
	}
	if option.MaxNodes <= 0 || len(oldNodes) == 0 {
		return option, nil
	}
	var template *corev1.Node
	if i := slices.IndexFunc(nodes, kubestate.IsNodeReady); i >= 0 {
		template = copyNodeAsTemplate(nodes[i])
	} else {
		machine, err := getPoolMachine(ctx, s.Cloud, pool)
		if err != nil {
			return option, err
		}
		template = predictNode(s.Cluster, pool, machine, old, findOldestNode(oldNodes))
	}
	for _, zone := range pool.Locations {
		node := template.DeepCopy()
		node.Name = "a-new-node"
		node.Labels[corev1.LabelHostname] = node.Name
		for _, label := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, "topology.gke.io/zone"} {
			node.Labels[label] = zone
		}
		option.Zones = append(option.Zones, scheduling.ZoneScaleUp{
			Template: node, MaxNodes: maxSizes[zone] - current[zone], PlannedNodes: max(0, target[zone]-current[zone]),
		})
	}
	return option, nil
}

// NewUnschedulableError reports scheduling.Result.Unschedulable for the pods of pools.
func NewUnschedulableError(pools, unschedulable []string) error {
	return fmt.Errorf("some pods on %s would be unschedulable:%s\nNo pod has been moved. Raise the pool's size or "+
		"maximum, or change the workloads; drain.force moves them regardless",
		strings.Join(pools, ", "), textformat.FormatList(unschedulable))
}
