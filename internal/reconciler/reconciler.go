// Package reconciler carries out the drain of one pool: it waits for the successor, cordons, moves the pods, and then
// either leaves the pool ready to be deleted or rolls back. It knows nothing of Pulumi. To follow a drain from start to
// end, read Reconciler.DrainPool.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/retry"
)

// OperationTimeout covers a GKE operation that has to wait for another, such as a control plane upgrade.
const OperationTimeout = time.Hour

// Cloud is Google's API for one cluster, as one identity sees it. Its writes return when their operation is done.
type Cloud interface {
	capacity.Cloud
	GetCluster(ctx context.Context) (*container.Cluster, error)
	// GetNodePool returns nil if there is no pool of that name.
	GetNodePool(ctx context.Context, name string) (*container.NodePool, error)
	// SetAutoscaling disables the autoscaler if settings is nil.
	SetAutoscaling(ctx context.Context, pool string, settings *container.NodePoolAutoscaling) error
	ResizeNodePool(ctx context.Context, pool string, perZone int) error
	// ResizeZone returns before the nodes exist.
	ResizeZone(ctx context.Context, pool *container.NodePool, zone string, size int) error
	RemoveNodes(ctx context.Context, pool *container.NodePool, zone string, names []string) error
	// ListFailingNodes returns the nodes that a zone fails to create, and why.
	ListFailingNodes(ctx context.Context, pool *container.NodePool, zone string) (names []string, reason string, err error)
	DeletePool(ctx context.Context, pool string) error
	SetDNSEndpoint(ctx context.Context, enabled bool) error
	// GetExpiry says how long the identity's credentials are valid.
	GetExpiry(ctx context.Context) gcp.Expiry
	// Dial connects to a reachable endpoint of the control plane.
	Dial(ctx context.Context, cluster *container.Cluster) (kube.API, error)
}

// Logger shows the user what a step is doing.
type Logger interface {
	Infof(format string, args ...any)
	Warnf(format string, args ...any)
	// Statusf replaces the step's live status line.
	Statusf(format string, args ...any)
}

// Reconciler acts on one cluster's pools, with one step's identity and log.
type Reconciler struct {
	Session *Session
	Cloud   Cloud
	Log     Logger
	// Pools are the program's pools that have a generation in this cluster.
	Pools Pools
	// Preview forbids writes. CanEnableDNS says that Poolshift owns the cluster and may enable its DNS endpoint.
	Preview, CanEnableDNS bool
}

// DrainRequest describes the drain of one pool.
type DrainRequest struct {
	Pool string
	// Successor replaces it. It is empty if the pods move to the remaining pools.
	Successor string
	// NewPools are those that this run has created, for which a pool with no successor waits.
	NewPools []string
	// OtherDrains maps the other pools that the run drains to their successors, which are empty in a destroy.
	OtherDrains map[string]string
	// Settings is nil if they are to be read from the journal. DrainPool requires them.
	Settings *plan.Settings
	// IsRotation says that Successor was created to replace Pool, and that Pulumi retries deleting Pool until it succeeds.
	IsRotation bool
	// Reason is for the report. If it is empty, the journal keeps that of an earlier attempt.
	Reason string
	// Limit, if it is set, drains and deletes only enough nodes for the pool to be within it.
	Limit *capacity.Limit
	// BestEffort lets the pods that are unschedulable elsewhere be deleted with the pool.
	BestEffort bool
}

// isBatched reports whether the pool is replaced node by node.
func (d DrainRequest) isBatched() bool { return d.Settings.ExtraNodes != nil && d.Successor != "" }

// DrainPool drains a pool and leaves it cordoned, ready to be deleted. After a failure the pool is uncordoned again,
// and if a replacement failed, the workloads that are not serving are rolled back to it.
func (r Reconciler) DrainPool(ctx context.Context, request DrainRequest) (err error) {
	if request.Limit == nil {
		r.Session.setDraining(request.Pool, true)
		defer func() { r.Session.setDraining(request.Pool, err == nil) }()
	}
	status := newStatusLine(r.Log, request.Pool)
	oldPool, err := r.waitUntilStable(ctx, request.Pool, status)
	if err != nil || oldPool == nil && request.Successor == "" {
		return err
	}
	cluster, err := r.Connect(ctx)
	if err != nil {
		return err
	}
	if oldPool == nil {
		return r.restoreSuccessor(ctx, cluster, request)
	}
	a := newAttempt(r, request, cluster, oldPool, status)
	ctx, stop := withCredentialDeadline(ctx, r.Cloud)
	defer stop()
	ctx, release, err := a.acquireLease(ctx)
	if err != nil {
		return err
	}
	defer release()
	abortable, stopWatching, err := a.controls.startWatching(ctx)
	if err != nil {
		return err
	}
	defer stopWatching()
	if err := a.recordStart(ctx); err != nil {
		if failure, ok := errors.AsType[*drain.Failure](err); ok {
			return rollBack(ctx, a, failure, err)
		}
		return a.undoChanges(ctx, err)
	}
	defer a.publishReport(ctx)

	for _, step := range []func(context.Context) error{
		a.uncordonTargets,
		a.removeStaleCordons,
		a.gate.waitForCapacity,
		a.controls.waitUntilResumed,
		a.protectSuccessorNodes,
		a.disableAutoscaler,
		a.cordonNodes,
		a.movePods,
		a.deleteSurplusNodes,
	} {
		err := context.Cause(abortable)
		if err == nil {
			err = step(abortable)
		}
		if err == nil {
			continue
		}
		if failure, ok := errors.AsType[*drain.Failure](errors.Join(context.Cause(abortable), err)); ok {
			return rollBack(ctx, a, failure, failure)
		}
		return a.undoChanges(ctx, err)
	}
	return a.finishDrain(ctx)
}

// waitUntilStable returns the pool once GKE is neither creating nor deleting it, or nil if it does not exist.
func (r Reconciler) waitUntilStable(
	ctx context.Context, name string, status *statusLine,
) (pool *container.NodePool, err error) {
	ctx, cancel := context.WithTimeout(ctx, OperationTimeout)
	defer cancel()
	err = retry.PollUntil(ctx, func() (string, error) {
		pool, err = r.Cloud.GetNodePool(ctx, name)
		if pool == nil || !slices.Contains([]string{"PROVISIONING", "STOPPING"}, pool.Status) {
			return "", err
		}
		return status.showWait("GKE to finish its operation on %s (it is %s)", name, pool.Status), nil
	})
	return pool, err
}

// WaitUntilRunning waits until GKE reports a new pool as RUNNING.
func (r Reconciler) WaitUntilRunning(ctx context.Context, name string) (pool *container.NodePool, err error) {
	err = retry.PollUntil(ctx, func() (string, error) {
		switch pool, err = r.Cloud.GetNodePool(ctx, name); {
		case err != nil:
			return "", err
		case pool == nil:
			return "", fmt.Errorf("the new pool %s does not exist: run `pulumi up --refresh`", name)
		case capacity.IsFailed(pool):
			return "", fmt.Errorf("the new pool %s is in state %s: fix the cause, then set a new rotation.token",
				name, pool.Status)
		case pool.Status != "RUNNING":
			return fmt.Sprintf("%s to be RUNNING (it is %s)", name, pool.Status), nil
		}
		return "", nil
	})
	return pool, err
}

// ScaleUpToFixedSize resizes p to its FixedSize, unless some zone has more nodes than that.
func (r Reconciler) ScaleUpToFixedSize(ctx context.Context, p Pool) error {
	pool, err := r.Cloud.GetNodePool(ctx, p.Name)
	if pool == nil {
		return err
	}
	sizes, err := capacity.FetchSizes(ctx, r.Cloud, pool)
	if err != nil || sizes.Max() > *p.FixedSize || maps.Equal(sizes, capacity.NewUniformSizes(pool, *p.FixedSize)) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, OperationTimeout)
	defer cancel()
	return r.Cloud.ResizeNodePool(ctx, p.Name, *p.FixedSize)
}
