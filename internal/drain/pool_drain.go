package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/nodeops"
)

// poolDrain is a Job in progress. The Controller's workers update its tracker, on which runToCompletion waits.
type poolDrain struct {
	job       Job
	source    plan.Source
	cluster   *Cluster
	tracker   *tracker
	startedAt time.Time
	ctx       context.Context
	cancel    context.CancelCauseFunc
	// mutations has a slot for each worker's write, so that stopMutations can wait for them all.
	mutations *semaphore.Weighted
	// deletedWithNode holds the UIDs of the pods that are not moved.
	deletedWithNode sync.Map

	// Only the goroutine of runToCompletion uses these.
	resyncTriggered bool
	deletedNodes    map[string]bool
	// seenPods holds the pods that have been on the nodes.
	seenPods map[types.UID]bool
}

func newPoolDrain(ctx context.Context, controller *Controller, job Job) *poolDrain {
	scope := kubestate.Scope{Pools: []string{job.Pool}, NodeNames: job.NodeNames}
	d := &poolDrain{
		job: job, source: plan.Source{Scope: scope, Settings: job.Settings, NoSpareCapacity: job.NoSpareCapacity},
		cluster: controller.cluster, tracker: newTracker(job, controller.ranks, controller.queue.Add), startedAt: time.Now(),
		mutations: semaphore.NewWeighted(workerCount), deletedNodes: map[string]bool{}, seenPods: map[types.UID]bool{},
	}
	d.ctx, d.cancel = context.WithCancelCause(ctx)
	return d
}

func (d *poolDrain) runToCompletion() error {
	defer d.stopMutations()
	defer func() { d.job.AddMovedPods(d.countMovedPods()) }()
	timeout := d.job.Settings.Timeout.Duration
	deadline := time.AfterFunc(timeout, func() { d.cancel(fmt.Errorf("drain.timeout (%s) expired", timeout)) })
	defer deadline.Stop()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()

	err := d.movePods(ticker.C)
	var soak time.Duration
	hasUnsoakedPods := len(d.job.MovedWorkloads) > 0 && !d.job.Soaked
	if !d.job.NoSpareCapacity && (d.tracker.hasStoredBaselines() || hasUnsoakedPods) {
		soak = d.job.Settings.GetSoak()
	}
	if err == nil && (soak > 0 || d.cluster.Cache.HasLoadBalancers() || d.job.IsPaused()) {
		deadline.Reset(soak + 2*nodeops.PropagationDelay + nodeops.ConnectionDraining + timeout)
		if err = d.soakAndExcludeNodes(ticker.C, soak); err == nil {
			err = d.movePods(ticker.C)
		}
	}
	if failure, ok := errors.AsType[*Failure](context.Cause(d.ctx)); ok {
		return failure
	}
	return err
}

// movePods returns once the nodes have no pod to move, and every workload that was moved meets its baseline.
func (d *poolDrain) movePods(ticks <-chan time.Time) error {
	cache := d.cluster.Cache
	for {
		workloads := d.tracker.listMovedWorkloads()
		for _, pod := range cache.ListPodsIn(d.source.Scope) {
			if !kubestate.IsFinished(pod) && !kubestate.IsNodeBound(pod) {
				d.seenPods[pod.UID], workloads[cache.GetWorkload(pod)] = true, true
			}
		}
		d.tracker.enqueueUnobserved(workloads)
		if err := d.waitForWorkloads(ticks); err != nil {
			return err
		}
		// The cache may trail the API server, and a pod that it misses would be killed with the pool.
		isEmpty, err := d.confirmEmpty()
		if err != nil {
			return err
		}
		if lines, _ := d.tracker.formatRemainders(); isEmpty && len(lines) == 0 {
			return nil
		}
		select {
		case <-ticks:
		case <-d.ctx.Done():
		}
	}
}

// soakAndExcludeNodes excludes the drained nodes from the load balancers and waits for the soak. Meanwhile the
// Controller keeps reconciling the workloads, and cancels the drain if one fails.
func (d *poolDrain) soakAndExcludeNodes(ticks <-chan time.Time, soak time.Duration) error {
	var soakEnd <-chan time.Time
	if soak > 0 {
		soakEnd = time.After(soak)
	}
	force := d.job.Settings.Force || d.job.BestEffort
	for {
		waitingFor, err := WaitResume, error(nil)
		if !d.job.IsPaused() {
			nodes := d.cluster.Cache.ListNodesIn(d.source.Scope)
			waitingFor, err = d.cluster.Excluder.AdvanceExclusion(d.ctx, nodes, force, &d.resyncTriggered)
		}
		switch {
		case err != nil:
			return err
		case soakEnd != nil && !d.job.IsPaused():
			d.job.ReportProgress(Progress{Status: fmt.Sprintf("drained; watching the moved pods for %s (drain.soak)", soak)})
		case waitingFor == "":
			return nil
		default:
			d.job.ReportProgress(Progress{Status: "drained; waiting for " + waitingFor})
		}
		select {
		case <-ticks:
		case <-soakEnd:
			soakEnd = nil
		case <-d.ctx.Done():
			return fmt.Errorf("%w while waiting for %s", context.Cause(d.ctx), cmp.Or(waitingFor, "the soak to end"))
		}
	}
}

// waitForWorkloads returns once no workload has a remainder. Meanwhile it stores baselines and reports progress.
func (d *poolDrain) waitForWorkloads(ticks <-chan time.Time) error {
	for ticked := false; ; {
		lines, podCount := d.tracker.formatRemainders()
		progress := Progress{MovedPods: max(0, len(d.seenPods)-podCount), TotalPods: len(d.seenPods)}
		switch {
		case d.ctx.Err() != nil:
			return d.tracker.newUnfinishedError(context.Cause(d.ctx), lines, podCount, d.job.IsPaused())
		case len(lines) == 0:
			return nil
		case ticked && d.job.IsPaused():
			progress.Status = "waiting for " + WaitResume
			d.job.ReportProgress(progress)
		case ticked && d.job.HoldsLease():
			progress.Status = d.tracker.formatMostUrgent()
			d.job.ReportProgress(progress)
			d.deleteDeadNodes()
		}
		if err := d.storeBaselines(); err != nil && d.ctx.Err() == nil {
			return err
		}
		ticked = false
		select {
		case <-d.tracker.changed:
		case <-ticks:
			ticked = true
		case <-d.ctx.Done():
		}
	}
}

// storeBaselines stores, in one write, the baselines of the workloads that are about to move.
func (d *poolDrain) storeBaselines() error {
	pending := d.tracker.getPendingBaselines()
	if len(pending) == 0 {
		return nil
	}
	if err := d.job.StoreBaselines(d.ctx, pending); err != nil {
		return err
	}
	d.tracker.markBaselinesStored(pending)
	return nil
}

// confirmEmpty asks the API server whether the nodes have no pod to move.
func (d *poolDrain) confirmEmpty() (bool, error) {
	isEmpty := true
	err := kubestate.VisitPodsIn(d.ctx, d.cluster.API, d.source.Scope, func(pod *corev1.Pod) {
		if _, isDeletedWithNode := d.deletedWithNode.Load(pod.UID); !isDeletedWithNode && kubestate.IsMovable(pod) {
			isEmpty = false
		}
	})
	return isEmpty && err == nil, err
}

// deleteDeadNodes deletes each node that keeps a StatefulSet from recreating a pod. The controller waits for the old
// pod to be deleted, which never happens on a dead node, and only deleting the VM proves that the pod has stopped.
func (d *poolDrain) deleteDeadNodes() {
	blocksStatefulSet := func(pod *corev1.Pod) bool {
		workload := kubestate.GetPodOwner(pod)
		return workload.Kind == kubestate.KindStatefulSet && pod.DeletionTimestamp != nil &&
			time.Now().After(pod.DeletionTimestamp.Time) && d.tracker.hasRemainder(workload)
	}
	for _, node := range d.cluster.Cache.ListNodesIn(d.source.Scope) {
		if kubestate.IsKubeletReady(node) || d.deletedNodes[node.Name] || !d.job.HoldsLease() || d.job.IsPaused() {
			continue
		}
		pods := d.cluster.Cache.ListPodsOnNode(node)
		if !slices.ContainsFunc(pods, kubestate.IsMovable) && slices.ContainsFunc(pods, blocksStatefulSet) {
			d.deletedNodes[node.Name] = true
			if err := d.job.DeleteNode(d.ctx, node); err != nil {
				d.recordError(fmt.Errorf("deleting the dead node %s: %w", node.Name, err))
			}
		}
	}
}

// countMovedPods counts the seen pods that are no longer on the nodes, or are terminating.
func (d *poolDrain) countMovedPods() int {
	count := len(d.seenPods)
	for _, pod := range d.cluster.Cache.ListPodsIn(d.source.Scope) {
		if d.seenPods[pod.UID] && kubestate.IsMovable(pod) {
			count--
		}
	}
	return count
}

// runMutation calls mutate, which writes to the cluster, unless the drain has ended.
func (d *poolDrain) runMutation(mutate func() error) error {
	if err := d.mutations.Acquire(d.ctx, 1); err != nil {
		return err
	}
	defer d.mutations.Release(1)
	return mutate()
}

// stopMutations returns once no write is in progress, and none will start.
func (d *poolDrain) stopMutations() {
	d.cancel(context.Canceled)
	_ = d.mutations.Acquire(context.Background(), workerCount) // It fails only if the context ends.
}

// recordError keeps err for the message of a timeout, unless it is a PDB's denial.
func (d *poolDrain) recordError(err error) {
	if err != nil && d.ctx.Err() == nil && !apierrors.IsTooManyRequests(err) {
		d.tracker.setLastError(err)
	}
}

// isEarlierReplacement reports whether an earlier attempt at this drain may have caused pod to be created on pool.
func (d *poolDrain) isEarlierReplacement(pod *corev1.Pod, pool string) bool {
	if pool != "" && pool == d.job.Successor {
		return true
	}
	return len(d.job.MovedWorkloads) > 0 && isCreatedSince(pod, d.job.StartedAt)
}

// isCreatedSince allows for a cluster whose clock is a little behind this machine's.
func isCreatedSince(pod *corev1.Pod, since time.Time) bool {
	return pod.CreationTimestamp.After(since.Add(-10 * time.Second))
}

// operatorGracePeriod is how long an operator has after the cordon to move its own pods.
const operatorGracePeriod = 10 * time.Second

// explainGracePeriod returns what pod is given time for before it is evicted, or "" once that time has passed.
func (d *poolDrain) explainGracePeriod(observed plan.Observation, pod plan.Pod, now time.Time) string {
	since := d.job.StartedAt
	if created := pod.Object.CreationTimestamp.Time; created.After(since) {
		since = created
	}
	switch {
	case pod.IsForced():
	case pod.EvictionCost.RestartsWork && now.Sub(since) < d.job.Settings.Timeout.Duration/2:
		return "its work to finish, for up to half of drain.timeout"
	case observed.HasOperator && now.Sub(d.startedAt) < operatorGracePeriod:
		return "its operator to react to the cordon"
	}
	return ""
}

// buildRemainder returns the part of decision that concerns this pool.
func (d *poolDrain) buildRemainder(observed plan.Observation, state *workloadState, decision plan.Decision) remainder {
	for _, pod := range decision.DeleteWithNode {
		if pod.DrainingPool == d.job.Pool {
			d.deletedWithNode.Store(pod.UID, true)
		}
	}
	remaining := remainder{status: plan.WorkloadStatus{Slot: plan.Slot{Order: state.rank.Order, Stage: state.stage}}}
	status := &remaining.status
	for _, pending := range decision.Remaining {
		if pending.Pod.DrainingPool == d.job.Pool {
			remaining.pods = append(remaining.pods, pending)
			status.Busy, status.Blocks = status.Busy || !pending.Pod.Terminating, status.Blocks || pending.Blocks
		}
	}
	if d.tracker.hasMoved(observed.Workload) && !d.job.NoSpareCapacity {
		d.addRecoveryStatus(&remaining, observed)
	}
	// The workload that it needs for an affinity or a node exclusion may be deferred behind it, which would deadlock.
	if state.exclusionBlockedByOthers || slices.ContainsFunc(observed.Pods, plan.Pod.IsWaitingForAffinity) {
		status.Busy = false
	}
	return remaining
}

// addRecoveryStatus adds the state of the workload's replacements to remaining.
func (d *poolDrain) addRecoveryStatus(remaining *remainder, observed plan.Observation) {
	status := &remaining.status
	// A rollback needs the old pool, so it is kept until the moved workloads are serving again.
	if available, missing := observed.CountPods(plan.Pod.IsAvailable), observed.CountMissingPods(); missing > 0 {
		remaining.recoveryWait = fmt.Sprintf("the moved pods to be Ready, %d of %d so far", available, available+missing)
		status.Busy, status.Down = true, status.Slot.Stage == plan.StageDowntime && observed.CountPods(plan.Pod.IsFailed) == 0
	}
	for _, pod := range observed.Pods {
		if pod.IsReplacement && pod.IsAvailable() {
			status.HasReplacement = true
			status.HasReplacementOnSuccessor = status.HasReplacementOnSuccessor || d.job.Successor == "" ||
				d.cluster.Cache.GetPodPool(pod.Object) == d.job.Successor
		}
	}
}
