package plan

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Rank orders workloads across all draining pools. Workloads of different ranks never move at the same time.
type Rank struct {
	Order int
	// Dependency is set for a workload that has downtime, and that other pods need in order to start. Each such workload
	// moves alone, after the rest of its order, so that no pod is created while it is down.
	Dependency kubestate.Workload
}

func compareRanks(a, b Rank) int {
	return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Dependency.Kind, b.Dependency.Kind),
		cmp.Compare(a.Dependency.String(), b.Dependency.String()))
}

// formatRankWait describes how a workload of rank own waits for those of rank awaited.
func formatRankWait(awaited, own Rank) string {
	switch {
	case awaited.Dependency != kubestate.Workload{}:
		return awaited.Dependency.String() + ", which pods need in order to start, to be serving again"
	case awaited.Order == own.Order:
		return "the other workloads to move first, as pods need it in order to start"
	}
	return fmt.Sprintf("the workloads of %s %d to be serving again", kubestate.OrderAnnotation, awaited.Order)
}

// RankStatus is the state of one workload in a RankScheduler.
type RankStatus struct {
	Rank Rank
	// Busy says that it has not finished, and Moving that one of its pods is being replaced now.
	Busy, Moving bool
}

// RankScheduler keeps workloads of different ranks from moving at the same time.
type RankScheduler struct {
	// enqueue is called for each deferred workload that may now be able to move.
	enqueue func(kubestate.Workload)

	mu           sync.Mutex
	statuses     map[kubestate.Workload]RankStatus
	busy, moving counter[Rank]
	deferred     map[kubestate.Workload]bool
}

// NewRankScheduler returns an empty RankScheduler.
func NewRankScheduler(enqueue func(kubestate.Workload)) *RankScheduler {
	return &RankScheduler{
		enqueue: enqueue, statuses: map[kubestate.Workload]RankStatus{}, busy: counter[Rank]{}, moving: counter[Rank]{},
		deferred: map[kubestate.Workload]bool{},
	}
}

// DeferIfNeeded returns what workload must wait for at rank, or "". It is enqueued when that may have changed.
func (s *RankScheduler) DeferIfNeeded(workload kubestate.Workload, rank Rank) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deferIfNeededLocked(workload, rank)
}

func (s *RankScheduler) deferIfNeededLocked(workload kubestate.Workload, rank Rank) (waitingFor string) {
	own, awaited := s.statuses[workload], rank
	for other := range s.busy {
		if compareRanks(other, awaited) < 0 && s.busy.hasOthers(other, own.Busy && own.Rank == other) {
			awaited = other
		}
	}
	for other := range s.moving {
		if awaited == rank && s.moving.hasOthers(other, own.Moving && own.Rank == other) {
			awaited = other
		}
	}
	if awaited == rank {
		return ""
	}
	s.deferred[workload] = true
	return formatRankWait(awaited, rank)
}

// TryStartMove is DeferIfNeeded at the moment of acting. If workload may move, it records that it does.
func (s *RankScheduler) TryStartMove(workload kubestate.Workload, rank Rank) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deferIfNeededLocked(workload, rank) != "" {
		return false
	}
	s.setStatus(workload, RankStatus{rank, true, true})
	return true
}

// UpdateStatus replaces workload's status by the result of update.
func (s *RankScheduler) UpdateStatus(workload kubestate.Workload, update func(RankStatus) RankStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setStatus(workload, update(s.statuses[workload]))
}

func (s *RankScheduler) setStatus(workload kubestate.Workload, after RankStatus) {
	before := s.statuses[workload]
	if s.statuses[workload] = after; !after.Busy && !after.Moving {
		delete(s.statuses, workload)
	}
	s.busy.addIf(after.Busy, after.Rank, 1)
	s.moving.addIf(after.Moving, after.Rank, 1)
	wasLastBusy := s.busy.addIf(before.Busy, before.Rank, -1) == 0 && before.Busy
	wasLastMoving := s.moving.addIf(before.Moving, before.Rank, -1) == 0 && before.Moving
	if wasLastBusy || wasLastMoving {
		for deferred := range s.deferred {
			s.enqueue(deferred)
		}
		clear(s.deferred)
	}
}

// EnqueueAll enqueues every workload that has a status. Call it when a drain ends.
func (s *RankScheduler) EnqueueAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for workload := range s.statuses {
		s.enqueue(workload)
	}
}

// counter has no entry that is zero.
type counter[K comparable] map[K]int

// addIf adds delta to the count of key if applies is true, and returns that count.
func (c counter[K]) addIf(applies bool, key K, delta int) int {
	if applies {
		c[key] += delta
	}
	if c[key] == 0 {
		delete(c, key)
	}
	return c[key]
}

// hasOthers reports whether key counts any workload besides the caller, which is counted if includesSelf.
func (c counter[K]) hasOthers(key K, includesSelf bool) bool {
	if includesSelf {
		return c[key] > 1
	}
	return c[key] > 0
}
