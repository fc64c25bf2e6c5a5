package reconciler

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/journal"
)

// Session is what the drains of one cluster share during one run. It owns every watch and worker, and Close ends them.
type Session struct {
	// holder identifies the run in the Lease.
	holder string

	// connectMutex guards cluster and closed. It is a semaphore so that a wait, which may take minutes, can be canceled.
	connectMutex *semaphore.Weighted
	cluster      *drain.Cluster
	closed       bool

	// leaseMutex guards lease and leaseRefCount, which counts the drains that share it.
	leaseMutex    *semaphore.Weighted
	lease         *journal.Lease
	leaseRefCount int

	// scaleUpMutex is held while a drain counts the nodes that drain.extraNodes still allows, and adds them.
	scaleUpMutex *semaphore.Weighted

	mu sync.Mutex
	// draining holds the pools whose drain has begun and not failed.
	draining map[string]bool
	// failed holds the old and the new pool of each drain that this run has rolled back.
	failed  map[string]bool
	reports map[string]journal.Summary
}

// NewSession returns a Session, which connects to Kubernetes on first use. holder identifies it to other runs.
func NewSession(holder string) *Session {
	return &Session{
		holder: holder, connectMutex: semaphore.NewWeighted(1), leaseMutex: semaphore.NewWeighted(1),
		scaleUpMutex: semaphore.NewWeighted(1), draining: map[string]bool{}, failed: map[string]bool{},
		reports: map[string]journal.Summary{},
	}
}

// Close ends the session's watches and workers.
func (s *Session) Close() {
	_ = s.connectMutex.Acquire(context.Background(), 1) // It fails only if the context ends.
	defer s.connectMutex.Release(1)
	if s.cluster != nil {
		s.cluster.Close()
		s.cluster.API.Close()
	}
	s.cluster, s.closed = nil, true
}

func (s *Session) setDraining(pool string, draining bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if draining {
		s.draining[pool] = true
	} else {
		delete(s.draining, pool)
	}
}

func (s *Session) listDrainingPools() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.draining))
}

func (s *Session) markFailed(pools ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pool := range pools {
		s.failed[pool] = pool != ""
	}
}

func (s *Session) hasFailed(pool string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed[pool]
}

func (s *Session) setReport(pool string, report journal.Summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports[pool] = report
}

// GetReport returns the report of pool's drain, if this run has attempted one.
func (s *Session) GetReport(pool string) (journal.Summary, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	report, ok := s.reports[pool]
	return report, ok
}

// acquireLease returns the cluster's Lease, which the run's drains share, and the function that releases it.
func (s *Session) acquireLease(
	ctx context.Context, cluster *drain.Cluster, onWait func(otherHolder string),
) (*journal.Lease, func(), error) {
	if err := s.leaseMutex.Acquire(ctx, 1); err != nil {
		return nil, nil, context.Cause(ctx)
	}
	defer s.leaseMutex.Release(1)
	if s.leaseRefCount == 0 {
		lease, err := journal.AcquireLease(ctx, cluster.API, s.holder, onWait)
		if err != nil {
			return nil, nil, err
		}
		s.lease = lease
		// No run is moving pods now, so any detached pod was left by a run that was killed.
		if err := cluster.CleanUpKilledRun(ctx); err != nil {
			s.releaseLease(ctx)
			return nil, nil, err
		}
	}
	s.leaseRefCount++
	return s.lease, func() {
		_ = s.leaseMutex.Acquire(context.Background(), 1) // It fails only if the context ends.
		defer s.leaseMutex.Release(1)
		if s.leaseRefCount--; s.leaseRefCount == 0 {
			s.releaseLease(ctx)
		}
	}, nil
}

func (s *Session) releaseLease(ctx context.Context) {
	ctx, cancel := newCleanupContext(ctx)
	defer cancel()
	s.lease.Release(ctx)
}
