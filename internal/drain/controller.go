package drain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

const (
	workerCount = 32
	// resyncPeriod catches changes that no event reports, such as a pod that has now been unready for too long.
	resyncPeriod = 5 * time.Second
)

// Controller reconciles workloads: each event enqueues only the workload that it concerns, and one worker at a time
// uses a workload's disruption limit, whichever pools its pods are on.
type Controller struct {
	cluster *Cluster
	queue   workqueue.TypedRateLimitingInterface[kubestate.Workload]
	ranks   *plan.RankScheduler
	// lifetime ends at stopWorkers, which then waits for workers.
	lifetime context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu     sync.Mutex
	drains activeDrains
	states map[kubestate.Workload]*workloadState
	// baselines are those that the journal had when the drains began.
	baselines plan.Baselines
	// workloadsByPDB holds, by the key of each PDB, the workloads that it selects.
	workloadsByPDB map[string]map[kubestate.Workload]bool
}

// activeDrains holds the drains in progress, by pool.
type activeDrains map[string]*poolDrain

func newController(cluster *Cluster) *Controller {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[kubestate.Workload](100*time.Millisecond, resyncPeriod)
	queue := workqueue.NewTypedRateLimitingQueue(backoff)
	c := &Controller{
		cluster: cluster, queue: queue, ranks: plan.NewRankScheduler(queue.Add), drains: activeDrains{},
		states: map[kubestate.Workload]*workloadState{}, baselines: plan.Baselines{},
		workloadsByPDB: map[string]map[kubestate.Workload]bool{},
	}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	cache := cluster.Cache
	cache.Pods.AddChangeHandler(c.handlePodChange)
	cache.PDBs.AddChangeHandler(c.handlePDBChange)
	cache.ReplicaSets.AddChangeHandler(c.handleReplicaSetChange)
	c.enqueueOnChange(cache.Deployments, kubestate.KindDeployment)
	c.enqueueOnChange(cache.StatefulSets, kubestate.KindStatefulSet)
	c.enqueueOnChange(cache.Jobs, kubestate.KindJob)
	return c
}

func (c *Controller) startWorkers() {
	for range workerCount {
		c.workers.Go(func() {
			for {
				workload, shutDown := c.queue.Get()
				if shutDown {
					return
				}
				c.reconcileWorkload(workload)
				c.queue.Done(workload)
			}
		})
	}
}

func (c *Controller) stopWorkers() {
	c.cancel()
	c.queue.ShutDown()
	c.workers.Wait()
}

// DrainNodes moves the pods off job's nodes, which must be cordoned. It returns once the replacements have served for
// the soak and the nodes are excluded from the load balancers. If a replacement fails, the error is a *Failure. After a
// timeout, the error lists what the drain was waiting for. After any error, pods may still be detached.
func (c *Controller) DrainNodes(ctx context.Context, job Job) error {
	d := newPoolDrain(ctx, c, job)
	c.addDrain(d)
	defer c.removeDrain(d)
	return d.runToCompletion()
}

func (c *Controller) addDrain(d *poolDrain) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drains[d.job.Pool] = d
	c.baselines.Merge(d.job.AllBaselines)
}

func (c *Controller) removeDrain(d *poolDrain) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.drains, d.job.Pool)
	c.ranks.EnqueueAll()
	if len(c.drains) == 0 {
		clear(c.states)
		clear(c.workloadsByPDB)
		clear(c.baselines)
	}
}

func (c *Controller) hasDrains() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.drains) > 0
}

func (c *Controller) enqueueIfDraining(workload kubestate.Workload) {
	if c.hasDrains() {
		c.queue.Add(workload)
	}
}

func (c *Controller) enqueueOnChange[T kube.Object](store *kubestate.Store[T], kind string) {
	store.AddChangeHandler(func(object T) { c.enqueueIfDraining(kubestate.NewWorkload(object, kind)) })
}

func (c *Controller) handlePodChange(pod *corev1.Pod) {
	if c.hasDrains() && !kubestate.IsNodeBound(pod) {
		c.queue.Add(c.cluster.Cache.GetWorkload(pod))
	}
}

func (c *Controller) handlePDBChange(pdb *policyv1.PodDisruptionBudget) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for workload := range c.workloadsByPDB[pdb.Namespace+"/"+pdb.Name] {
		c.queue.Add(workload)
	}
}

// handleReplicaSetChange enqueues a workload whose new pods the API server rejects, for which there is no pod event.
func (c *Controller) handleReplicaSetChange(set *appsv1.ReplicaSet) {
	if len(set.Status.Conditions) > 0 {
		c.enqueueIfDraining(kubestate.NewWorkload(set, kubestate.KindReplicaSet))
		c.enqueueIfDraining(kubestate.GetOwner(set, kubestate.KindReplicaSet))
	}
}

// reconcileWorkload observes workload, moves the pods that may move, and reports what remains to each drain.
func (c *Controller) reconcileWorkload(workload kubestate.Workload) {
	c.mu.Lock()
	drains, state := maps.Clone(c.drains), c.states[workload]
	baseline, isJournaled := c.baselines[workload]
	c.mu.Unlock()
	sources := make([]plan.Source, 0, len(drains))
	for _, d := range drains {
		sources = append(sources, d.source)
	}
	if state != nil {
		baseline = state.baseline
	}

	now := time.Now()
	observed := c.cluster.Observer.ObserveWorkload(workload, baseline, sources, now)
	if _, isDraining := observed.FindDrainingPod(); state == nil && !isJournaled && !isDraining {
		c.ranks.UpdateStatus(workload, func(plan.RankStatus) plan.RankStatus { return plan.RankStatus{} })
		for _, d := range drains {
			d.tracker.updateRemainder(workload, remainder{})
		}
		return
	} else if state == nil {
		state = c.addWorkloadState(observed, isJournaled)
	}
	state.refreshReplicas(c.lifetime, c.cluster.API, observed)
	state.applyToObservation(&observed, c.cluster.Cache, drains, now)
	c.cluster.Outages.recordObservation(observed, now)
	state.surge.applyToObservation(c.lifetime, c.cluster, &observed, now)
	c.deferPods(&observed, state, drains, now)

	decision := plan.Decide(observed)
	c.checkReplacements(observed, state, drains, now)
	if (executor{c.cluster, drains, observed, state}).applyDecision(decision) {
		c.queue.Forget(workload)
	} else {
		c.queue.AddRateLimited(workload)
	}
	c.publishStatus(drains, observed, state, decision, now)
}

// deferPods sets DeferredUntil on each draining pod that may not move yet.
func (c *Controller) deferPods(observed *plan.Observation, state *workloadState, drains activeDrains, now time.Time) {
	for i, pod := range observed.Pods {
		if !pod.IsDraining() {
			continue
		}
		d := drains[pod.DrainingPool]
		state.stage, state.rank = observed.GetStage(pod), observed.GetRank(pod)
		observed.Pods[i].DeferredUntil = cmp.Or(
			d.explainGracePeriod(*observed, pod, now),
			c.ranks.DeferIfNeeded(observed.Workload, state.rank),
			d.tracker.deferIfNeeded(observed.Workload, plan.Slot{Order: pod.Overrides.Order, Stage: state.stage}))
	}
}

// checkReplacements fails each drain that has moved the workload if a replacement has failed, and unblocks a
// replacement that a topology spread keeps from being scheduled.
func (c *Controller) checkReplacements(
	observed plan.Observation, state *workloadState, drains activeDrains, now time.Time,
) {
	for _, d := range drains {
		if !d.tracker.hasMoved(observed.Workload) || !d.job.HoldsLease() {
			continue
		}
		detector := failureDetector{c.cluster, d.job.Settings, drains.isCrashExpected(observed.Workload), now}
		if failure := detector.findFailure(c.lifetime, observed, state); failure != nil {
			d.cancel(failure)
		}
		if i := slices.IndexFunc(observed.Pods, plan.Pod.IsUnscheduled); i >= 0 {
			d.recordError(d.runMutation(func() error { return c.cluster.Marker.UnblockSpread(d.ctx, observed.Pods[i].Object) }))
		}
	}
}

// isCrashExpected reports whether any drain has an outage in progress that could make workload's pods crash.
func (drains activeDrains) isCrashExpected(workload kubestate.Workload) bool {
	for _, d := range drains {
		if d.tracker.isCrashExpected(workload) {
			return true
		}
	}
	return false
}

// publishStatus updates the rank scheduler before the drains, so that no drain starts another workload before the rank
// scheduler knows of this one.
func (c *Controller) publishStatus(
	drains activeDrains, observed plan.Observation, state *workloadState, decision plan.Decision, now time.Time,
) {
	var isBusy, isRecovering bool
	remainders := make(map[*poolDrain]remainder, len(drains))
	for _, d := range drains {
		remainders[d] = d.buildRemainder(observed, state, decision)
		isBusy, isRecovering = isBusy || remainders[d].status.Busy, isRecovering || remainders[d].recoveryWait != ""
	}
	c.ranks.UpdateStatus(observed.Workload, func(previous plan.RankStatus) plan.RankStatus {
		continuesMove := previous.Moving && (len(decision.ListMovingPods()) > 0 || observed.CountPods(plan.Pod.IsSurplus) > 0)
		isMoving := isBusy && (isRecovering || continuesMove)
		// A Job may create its next pod only once the old one has stopped.
		isJobStopping := previous.Moving && len(drains) > 0 &&
			observed.RunsToCompletion && observed.CountPods(plan.Pod.IsTerminating) > 0
		return plan.RankStatus{Rank: state.rank, Busy: isBusy, Moving: isMoving || isJobStopping}
	})
	for d, remaining := range remainders {
		if d.tracker.updateRemainder(observed.Workload, remaining) {
			c.queue.AddAfter(observed.Workload, state.getResyncDelay(observed, now))
		}
	}
}

// addWorkloadState starts to track a workload. isJournaled says that observed has a baseline from an earlier run.
func (c *Controller) addWorkloadState(observed plan.Observation, isJournaled bool) *workloadState {
	baseline := observed.MeasureBaseline()
	if isJournaled {
		baseline = baseline.PickStricter(observed.Baseline)
	}
	state := newWorkloadState(observed, baseline)
	if old, ok := observed.FindDrainingPod(); ok && observed.CanSurge(old) && observed.CountPods(plan.Pod.IsSurplus) == 0 {
		state.surge.noSurgeReason = plan.ExplainOccupiedDomains(c.cluster.Cache, observed, old.Object)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states[observed.Workload] = state
	for _, pod := range observed.Pods {
		for _, pdb := range pod.PDBs {
			if c.workloadsByPDB[pdb.Key] == nil {
				c.workloadsByPDB[pdb.Key] = map[kubestate.Workload]bool{}
			}
			c.workloadsByPDB[pdb.Key][observed.Workload] = true
		}
	}
	return state
}
