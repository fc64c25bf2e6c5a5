package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/poolshift/poolshift/internal/journal"
)

// BeforeMarkerDelete is called before the ready marker of a pool that was removed from the program is deleted. That
// marker holds the pool's drain settings, so they are copied to the journal, for the runs that follow a failure.
func (s Step) BeforeMarkerDelete(ctx context.Context, d Deletion) error {
	in := s.Intent
	if in.Preview || in.Destroy || in.Pools.FindOwner(d.Pool) != nil || d.Drain.Disabled ||
		decideDelete(in, d).Action != ActionDrain {
		return nil
	}
	if pool, err := s.Cloud.GetNodePool(ctx, d.Pool); pool == nil {
		return err
	}
	cluster, err := s.newReconciler().Connect(ctx)
	if err != nil {
		return fmt.Errorf("%s is kept, and is unchanged: %w", d.Pool, err)
	}
	_, err = journal.Update(ctx, cluster.API, func(j *journal.Journal) {
		j.GetOrCreateEntry(d.Pool).Settings = (*journal.DrainSettings)(d.Drain)
	})
	return err
}

// BeforeDelete drains a pool if that is needed. An error keeps the pool, and the next run calls it again.
func (s Step) BeforeDelete(ctx context.Context, d Deletion) error {
	if drained, err := s.Run.getEarlyResult(d.Pool); drained && err != nil {
		return err
	} else if drained {
		return s.Intent.checkApproval(ctx)
	}
	return s.applyDecisions(ctx, decideDelete(s.Intent, d))
}

// DrainBeforeDeletes drains old generations of p ahead of their deletes, whose hooks then return the same results. It
// returns the report of the drain that started last.
func (s Step) DrainBeforeDeletes(ctx context.Context, p Pool, names []string) (report journal.Summary, err error) {
	errs := make([]error, len(names))
	var drains sync.WaitGroup
	for i, name := range names {
		drains.Go(func() {
			errs[i] = s.BeforeDelete(ctx, Deletion{Pool: name})
			s.Run.setEarlyResult(name, errs[i])
		})
	}
	drains.Wait()
	for _, name := range names {
		if own, ok := s.Run.session.GetReport(name); ok && !own.StartedAt.Before(report.StartedAt) {
			report = own
		} else if p.Drain.Disabled {
			report = journal.Summary{Pool: name, Successor: p.Name, Reason: p.Reason}
		}
	}
	return report, errors.Join(errs...)
}

// CleanUpOrphan deletes a generation that a failed create left outside Pulumi's state. See decideOrphanCleanup.
func (s Step) CleanUpOrphan(ctx context.Context, name string, isOrphaned bool) error {
	pool, err := s.Cloud.GetNodePool(ctx, name)
	if err != nil {
		return err
	}
	return s.applyDecisions(ctx, decideOrphanCleanup(s.Intent, name, isOrphaned, pool))
}
