package drain

import (
	"maps"
	"sync"
	"time"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// remainder is what one workload still needs before a pool can be deleted.
type remainder struct {
	status plan.WorkloadStatus
	pods   []plan.PendingPod
	// recoveryWait is set while the workload is below its baseline.
	recoveryWait string
}

// tracker holds the state of one poolDrain that the Controller's workers share. Its lock is taken before that of ranks.
type tracker struct {
	// previouslyMoved is Job.MovedWorkloads.
	previouslyMoved plan.Baselines
	noSpareCapacity bool
	ranks           *plan.RankScheduler
	enqueue         func(kubestate.Workload)
	// changed is signaled when the last remainder is removed, or a baseline needs storing.
	changed chan struct{}

	mu         sync.Mutex
	remainders map[kubestate.Workload]remainder
	stages     *plan.StageScheduler
	// deferred holds the workloads that stages has deferred.
	deferred map[kubestate.Workload]bool
	// pendingBaselines need storing, and storedBaselines have been stored in this run.
	pendingBaselines, storedBaselines plan.Baselines
	lastErr                           error
}

func newTracker(job Job, ranks *plan.RankScheduler, enqueue func(kubestate.Workload)) *tracker {
	return &tracker{
		previouslyMoved: job.MovedWorkloads, noSpareCapacity: job.NoSpareCapacity, ranks: ranks, enqueue: enqueue,
		changed: make(chan struct{}, 1), remainders: map[kubestate.Workload]remainder{}, stages: plan.NewStageScheduler(),
		deferred: map[kubestate.Workload]bool{}, pendingBaselines: plan.Baselines{}, storedBaselines: plan.Baselines{},
	}
}

func (t *tracker) signalChange() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// ensureBaselineStored reports whether workload's baseline is stored, and otherwise requests that.
func (t *tracker) ensureBaselineStored(workload kubestate.Workload, baseline plan.Baseline) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, isStored := t.storedBaselines[workload]
	if !isStored {
		t.pendingBaselines[workload] = baseline
		t.signalChange()
	}
	return isStored
}

func (t *tracker) getPendingBaselines() plan.Baselines {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.pendingBaselines)
}

func (t *tracker) markBaselinesStored(baselines plan.Baselines) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for workload, baseline := range baselines {
		t.storedBaselines[workload] = baseline
		delete(t.pendingBaselines, workload)
		t.enqueue(workload)
	}
}

// hasStoredBaselines reports whether this run has moved any pod that needs a replacement.
func (t *tracker) hasStoredBaselines() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.storedBaselines) > 0
}

// hasMoved reports whether any run has moved pods of workload off the pool.
func (t *tracker) hasMoved(workload kubestate.Workload) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, byEarlierRun := t.previouslyMoved[workload]
	_, byThisRun := t.storedBaselines[workload]
	return byEarlierRun || byThisRun
}

// listMovedWorkloads returns the set of workloads for which hasMoved is true.
func (t *tracker) listMovedWorkloads() map[kubestate.Workload]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved := map[kubestate.Workload]bool{}
	for _, baselines := range []plan.Baselines{t.previouslyMoved, t.storedBaselines} {
		for workload := range baselines {
			moved[workload] = true
		}
	}
	return moved
}

func (t *tracker) hasRemainder(workload kubestate.Workload) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, exists := t.remainders[workload]
	return exists
}

// deferIfNeeded returns what workload must wait for in slot, or "". It is enqueued when that may have changed.
func (t *tracker) deferIfNeeded(workload kubestate.Workload, slot plan.Slot) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.deferIfNeededLocked(workload, slot)
}

func (t *tracker) deferIfNeededLocked(workload kubestate.Workload, slot plan.Slot) string {
	waitingFor := t.stages.ExplainDeferral(workload, t.remainders[workload].status, slot, t.noSpareCapacity)
	if waitingFor != "" {
		t.deferred[workload] = true
	}
	return waitingFor
}

// tryStartMove is deferIfNeeded at the moment of acting, where it also decides which workload is the canary.
func (t *tracker) tryStartMove(observed plan.Observation, pod plan.Pod) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	workload, slot := observed.Workload, plan.Slot{Order: pod.Overrides.Order, Stage: observed.GetStage(pod)}
	if t.deferIfNeededLocked(workload, slot) != "" || !t.ranks.TryStartMove(workload, observed.GetRank(pod)) {
		t.enqueue(workload) // Its decision is out of date.
		return false
	}
	t.stages.RecordMove(observed, slot.Stage)
	return true
}

func (t *tracker) isCrashExpected(workload kubestate.Workload) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stages.IsCrashExpected(t.remainders[workload].status, time.Now())
}

// enqueueUnobserved enqueues workloads, and defers every move until each of them has been reconciled.
func (t *tracker) enqueueUnobserved(workloads map[kubestate.Workload]bool) {
	for workload := range workloads {
		t.updateRemainder(workload, remainder{status: plan.WorkloadStatus{Unobserved: true}})
	}
	t.mu.Lock()
	t.stages.MarkAllListed()
	t.mu.Unlock()
	for workload := range workloads {
		t.enqueue(workload)
	}
}

// updateRemainder records what workload still needs, and reports whether it needs anything.
func (t *tracker) updateRemainder(workload kubestate.Workload, remaining remainder) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stages.UpdateStatus(workload, t.remainders[workload].status, remaining.status, time.Now()) {
		for deferred := range t.deferred {
			t.enqueue(deferred)
		}
		clear(t.deferred)
	}
	if len(remaining.pods) > 0 || remaining.recoveryWait != "" || remaining.status.Unobserved {
		t.remainders[workload] = remaining
		return true
	}
	delete(t.remainders, workload)
	if len(t.remainders) == 0 {
		t.signalChange()
	}
	return false
}

func (t *tracker) setLastError(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastErr = err
}
