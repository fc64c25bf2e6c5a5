package plan

import (
	"time"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Stage groups workloads by what moving them costs. A pool drains in this order, so that the new nodes are tested with
// the workloads whose failure costs nothing.
type Stage int

const (
	// StageSurge starts each replacement before the old pod stops.
	StageSurge Stage = iota
	// StageBlockedByPDB has a PDB that allows no disruption, and moves only if an operator reacts.
	StageBlockedByPDB
	// StageRolling stops a pod first, and keeps serving from the others.
	StageRolling
	// StageDowntime has no pod for a while.
	StageDowntime
)

// getCanaryStage returns the stage whose canary verifies the new nodes for s.
func (s Stage) getCanaryStage() Stage { return max(s, StageRolling) }

// Slot is a Stage within one value of the order annotation. Each order runs through the stages separately.
type Slot struct {
	Order int
	Stage Stage
}

// WorkloadStatus is the state of one workload in a pool's drain.
type WorkloadStatus struct {
	Slot Slot
	// Unobserved is set until the workload has been reconciled once.
	Unobserved bool
	// Busy says that it has pods to move or to wait for, apart from terminating ones.
	Busy bool
	// Blocks says that the drain cannot finish unless a person acts.
	Blocks bool
	// Down says that it has been stopped, and that its replacement is starting.
	Down bool
	// HasReplacement says that a replacement is available, and HasReplacementOnSuccessor that one is on the new pool.
	HasReplacement, HasReplacementOnSuccessor bool
}

// statusCounts counts the workloads that have each property of a WorkloadStatus.
type statusCounts struct{ unobserved, blocking, down int }

func (c statusCounts) addStatus(status WorkloadStatus, delta int) statusCounts {
	addIf := func(count *int, applies bool) {
		if applies {
			*count += delta
		}
	}
	addIf(&c.unobserved, status.Unobserved)
	addIf(&c.blocking, status.Blocks)
	addIf(&c.down, status.Down)
	return c
}

// StageScheduler decides which of one pool's workloads may have a pod stopped. It is not safe for concurrent use.
type StageScheduler struct {
	counts statusCounts
	busy   counter[Slot]
	// allListed says that every workload on the pool is counted, if only as unobserved.
	allListed bool
	// verified says, for each stage, that a replacement has run on the new nodes, so that all its workloads may move.
	verified [StageDowntime + 1]bool
	// canaries holds the workload that moves alone to verify each stage.
	canaries [StageDowntime + 1]kubestate.Workload
	// outageStart is when the current series of outages began. Until crashGraceEnd it may make other pods crash.
	outageStart, crashGraceEnd time.Time
}

// NewStageScheduler returns a StageScheduler that defers every workload until MarkAllListed.
func NewStageScheduler() *StageScheduler { return &StageScheduler{busy: counter[Slot]{}} }

// MarkAllListed says that UpdateStatus has been called for every workload on the pool.
func (s *StageScheduler) MarkAllListed() { s.allListed = true }

// CountBlocking counts the workloads whose status has Blocks.
func (s *StageScheduler) CountBlocking() int { return s.counts.blocking }

// The kubelet's backoff before it restarts a crashed container.
const (
	initialCrashBackoff = 10 * time.Second
	maxCrashBackoff     = 5 * time.Minute
)

// UpdateStatus records a change of workload's status, and reports whether deferred workloads may now be able to move.
func (s *StageScheduler) UpdateStatus(workload kubestate.Workload, before, after WorkloadStatus, now time.Time) bool {
	previous, previousBusy := *s, s.busy[before.Slot]
	s.counts = s.counts.addStatus(before, -1).addStatus(after, 1)
	s.busy.addIf(after.Busy, after.Slot, 1)
	currentBusy := s.busy.addIf(before.Busy, before.Slot, -1)
	s.verified[StageRolling] = s.verified[StageRolling] || after.HasReplacementOnSuccessor
	isRestarting := after.Slot.Stage == StageDowntime && after.Busy
	for stage, canary := range s.canaries {
		switch {
		case canary != workload:
		case after.HasReplacement && !isRestarting:
			s.verified[stage] = true
		case !after.Busy && !after.Unobserved:
			s.canaries[stage] = kubestate.Workload{} // It finished without a replacement, so another becomes the canary.
		}
	}
	if previous.counts.down == 0 && s.counts.down > 0 {
		s.outageStart = now
	}
	if before.Down && !after.Down && after.HasReplacement {
		// The backoff of a pod that crashed because of this outage is at most as long as the outage.
		s.crashGraceEnd = now.Add(min(now.Sub(s.outageStart), maxCrashBackoff) + initialCrashBackoff)
	}
	// A workload does not wait for itself, so a count matters when it falls to one or to zero.
	hasCleared := func(from, to int) bool { return to < from && to <= 1 }
	return previous.verified != s.verified || previous.canaries != s.canaries || hasCleared(previousBusy, currentBusy) ||
		hasCleared(previous.counts.unobserved, s.counts.unobserved) || hasCleared(previous.counts.blocking, s.counts.blocking)
}

// ExplainDeferral returns what workload must wait for before it moves in slot, or "". With noSpareCapacity no
// replacement can start yet, so nothing waits for one.
func (s *StageScheduler) ExplainDeferral(
	workload kubestate.Workload, status WorkloadStatus, slot Slot, noSpareCapacity bool,
) string {
	others, canary := s.counts.addStatus(status, -1), s.canaries[slot.Stage.getCanaryStage()]
	hasOtherBusy := func(stage Stage) bool {
		other := Slot{slot.Order, stage}
		return s.busy.hasOthers(other, status.Busy && status.Slot == other)
	}
	switch {
	case others.unobserved > 0 || !s.allListed:
		return "the other workloads to be observed"
	case slot.Stage == StageSurge:
		return ""
	case others.blocking > 0, slot.Stage > StageBlockedByPDB && hasOtherBusy(StageBlockedByPDB):
		return "the workloads that block the drain, as it cannot surge"
	case slot.Stage == StageDowntime && (hasOtherBusy(StageSurge) || hasOtherBusy(StageRolling)):
		return "the workloads that keep serving to move first"
	case s.verified[slot.Stage.getCanaryStage()] || noSpareCapacity:
		return ""
	case hasOtherBusy(StageSurge):
		return "a pod to be Ready on the new nodes"
	case canary != kubestate.Workload{} && canary != workload:
		return canary.String() + ", which moves first, to be Ready"
	}
	return ""
}

// RecordMove makes a workload that starts to move in stage the canary, if that stage still needs one.
func (s *StageScheduler) RecordMove(observed Observation, stage Stage) {
	// A pod that is not replaced verifies nothing.
	if stage != StageSurge && !observed.RunsToCompletion && !s.verified[stage.getCanaryStage()] {
		s.canaries[stage.getCanaryStage()] = observed.Workload
	}
}

// IsCrashExpected reports whether a pod of the workload with status may be crashing only because another one is down.
func (s *StageScheduler) IsCrashExpected(status WorkloadStatus, now time.Time) bool {
	return s.counts.addStatus(status, -1).down > 0 || now.Before(s.crashGraceEnd)
}
