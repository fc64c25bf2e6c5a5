package fake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
)

const operationDuration = 5 * time.Second

var errPoolNotFound = errors.New("the node pool does not exist")

// GKE implements reconciler.Cloud for one Client. It has one zone, with unlimited capacity and quota.
type GKE struct {
	client  *Client
	cluster *Cluster
}

// poolOperation is a long-running operation, during which the pool has status. onStart may be nil.
type poolOperation struct {
	status  string
	onStart func()
	onDone  func(*container.NodePool)
}

// runOperation starts operation once the pool is idle, and waits for it. It completes even if the client is killed.
func (g GKE) runOperation(ctx context.Context, poolName string, operation poolOperation) error {
	for started := false; !started; time.Sleep(operationDuration + time.Millisecond) {
		err := g.client.callGKE(ctx, func() error {
			pool := g.cluster.pools.findPool(poolName)
			if pool == nil {
				return errPoolNotFound
			}
			if started = pool.Status == "RUNNING" || pool.Status == "ERROR"; !started {
				return nil
			}
			pool.Status = operation.status
			if operation.onStart != nil {
				operation.onStart()
			}
			g.scheduleChange(operationDuration, func() {
				pool.Status = "RUNNING"
				operation.onDone(pool)
			})
			return nil
		})
		if err != nil {
			return err
		}
	}
	return g.client.callGKE(ctx, returnSuccess)
}

func (g GKE) scheduleChange(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() { g.cluster.applyChange(change) })
}

// CreatePool does what Pulumi's provider does. With stockout, it leaves the pool in the state ERROR, with no nodes.
func (g GKE) CreatePool(ctx context.Context, pool container.NodePool, stockout bool) error {
	pools := g.cluster.pools
	err := g.client.callGKE(ctx, func() error {
		pool.Status, pool.Locations = "PROVISIONING", []string{zone}
		pools.items = append(pools.items, &pool)
		g.scheduleChange(operationDuration, func() {
			if stockout {
				pool.Status = "ERROR"
				return
			}
			pool.Status = "RUNNING"
			pools.growPool(pool.Name, int(pool.InitialNodeCount))
		})
		return nil
	})
	if err != nil {
		return err
	}
	time.Sleep(operationDuration + time.Millisecond)
	if stockout {
		return fmt.Errorf("zone %s has no capacity for %s", zone, pool.Name)
	}
	return g.client.callGKE(ctx, returnSuccess)
}

// GetCluster implements reconciler.Cloud.
func (g GKE) GetCluster(ctx context.Context) (cluster *container.Cluster, err error) {
	err = g.client.callGKE(ctx, func() error {
		cluster = &container.Cluster{Status: "RUNNING", Locations: []string{zone}, NodePools: g.cluster.pools.copyPools()}
		if g.cluster.isInOutage() {
			cluster.Status = "RECONCILING"
		}
		return nil
	})
	return cluster, err
}

// GetNodePool implements reconciler.Cloud.
func (g GKE) GetNodePool(ctx context.Context, name string) (pool *container.NodePool, err error) {
	err = g.client.callGKE(ctx, func() error {
		if stored := g.cluster.pools.findPool(name); stored != nil {
			pool = new(*stored)
		}
		return nil
	})
	return pool, err
}

// GetTargetSizes implements reconciler.Cloud.
func (g GKE) GetTargetSizes(ctx context.Context, pool *container.NodePool) (sizes map[string]int, err error) {
	err = g.client.callGKE(ctx, func() error {
		sizes = map[string]int{zone: g.cluster.pools.getTargetSize(pool.Name)}
		return nil
	})
	return sizes, err
}

// SetAutoscaling implements reconciler.Cloud.
func (g GKE) SetAutoscaling(ctx context.Context, name string, settings *container.NodePoolAutoscaling) error {
	return g.runOperation(ctx, name, poolOperation{
		status: "RECONCILING", onDone: func(pool *container.NodePool) { pool.Autoscaling = settings },
	})
}

// ResizeNodePool implements reconciler.Cloud. It only adds nodes.
func (g GKE) ResizeNodePool(ctx context.Context, name string, perZone int) error {
	return g.runOperation(ctx, name, poolOperation{
		status: "RECONCILING", onDone: func(*container.NodePool) { g.cluster.pools.growPool(name, perZone) },
	})
}

// DeletePool implements reconciler.Cloud. As in GKE, the pool's pods are killed regardless of their PDBs.
func (g GKE) DeletePool(ctx context.Context, name string) error {
	cluster, pools := g.cluster, g.cluster.pools
	err := g.runOperation(ctx, name, poolOperation{
		status: "STOPPING",
		onStart: func() {
			cluster.invariants.checkPoolDeletion(name, cluster.apps)
			for _, node := range cluster.store.listPoolNodes(name) {
				pools.deleteNode(node)
			}
		},
		onDone: func(pool *container.NodePool) {
			pools.items = slices.DeleteFunc(pools.items, func(other *container.NodePool) bool { return other == pool })
		},
	})
	if errors.Is(err, errPoolNotFound) {
		return nil
	}
	return err
}

// ResizeZone implements reconciler.Cloud.
func (g GKE) ResizeZone(ctx context.Context, pool *container.NodePool, _ string, size int) error {
	pools := g.cluster.pools
	time.Sleep(pools.joinDelay / 10)
	return g.client.callGKE(ctx, func() error {
		if pools.joinDelay == 0 {
			pools.growPool(pool.Name, size)
			return nil
		}
		addedCount := max(0, size-pools.getTargetSize(pool.Name))
		pools.startVMs(pool.Name, addedCount)
		g.scheduleChange(pools.joinDelay, func() { pools.registerVMs(pool.Name, addedCount) })
		return nil
	})
}

// RemoveNodes implements reconciler.Cloud.
func (g GKE) RemoveNodes(ctx context.Context, pool *container.NodePool, _ string, names []string) error {
	defer time.Sleep(time.Second)
	return g.client.callGKE(ctx, func() error {
		for _, node := range g.cluster.store.listPoolNodes(pool.Name) {
			if slices.Contains(names, node.Name) {
				g.cluster.pools.deleteNode(node)
			}
		}
		return nil
	})
}

// Dial implements reconciler.Cloud.
func (g GKE) Dial(ctx context.Context, _ *container.Cluster) (kube.API, error) {
	return g.client.Kubernetes(), g.client.callKubernetes(ctx, returnSuccess)
}

// GetExpiry implements reconciler.Cloud.
func (g GKE) GetExpiry(context.Context) gcp.Expiry { return gcp.Expiry{At: g.client.TokenExpiry} }

// SetDNSEndpoint implements reconciler.Cloud.
func (GKE) SetDNSEndpoint(context.Context, bool) error {
	return errors.New("the fake cluster has no DNS endpoint")
}

// GetMachineType implements reconciler.Cloud.
func (GKE) GetMachineType(context.Context, string, string) (gcp.MachineType, error) {
	return gcp.MachineType{CPUs: 4, MemoryMiB: 16 << 10}, nil
}

// CanUpdateInstanceGroups implements reconciler.Cloud.
func (GKE) CanUpdateInstanceGroups(context.Context) bool { return true }

// ListFailingNodes implements reconciler.Cloud.
func (GKE) ListFailingNodes(context.Context, *container.NodePool, string) ([]string, string, error) {
	return nil, "", nil
}

// GetAvailableQuotas implements reconciler.Cloud.
func (GKE) GetAvailableQuotas(context.Context, string) (map[string]float64, error) {
	return map[string]float64{}, nil
}

// CountFreeReservedVMs implements reconciler.Cloud.
func (GKE) CountFreeReservedVMs(context.Context, string, string) (int, error) { return 1000, nil }

// CountSubnetAddresses implements reconciler.Cloud.
func (GKE) CountSubnetAddresses(context.Context, string) (int, error) { return 1000, nil }

// GetDiskType implements reconciler.Cloud.
func (GKE) GetDiskType(context.Context, string) (string, error) { return "pd-balanced", nil }

// HasAccelerator implements reconciler.Cloud.
func (GKE) HasAccelerator(context.Context, string, string) (bool, error) { return true, nil }
