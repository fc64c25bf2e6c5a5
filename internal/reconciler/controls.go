package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// This file has the pause, resume and abort requests that users make from outside the run.

const controlsPollInterval = time.Second

// CheckNotPaused fails if the cluster's drains are paused, unless that of pool is to be aborted.
func CheckNotPaused(ctx context.Context, api kube.API, pool string) error {
	_, err := readControlsUnlessPaused(ctx, api, pool)
	return err
}

func readControlsUnlessPaused(ctx context.Context, api kube.API, pool string) (journal.Controls, error) {
	controls, err := kube.RetryTransient(ctx, func() (journal.Controls, error) { return journal.ReadControls(ctx, api) })
	if err == nil && controls.PausedAt != "" && !slices.Contains(controls.AbortedPools, pool) {
		err = fmt.Errorf("drains in this cluster have been paused since %s; run `kubectl poolshift resume` to allow them",
			controls.PausedAt)
	}
	return controls, err
}

// controlWatcher polls the requests that concern one pool's drain.
type controlWatcher struct {
	api  kube.API
	pool string
	// timeout is drain.timeout.
	timeout time.Duration
	status  *statusLine
	paused  atomic.Bool
}

// startWatching keeps paused current, and returns a context that ends with a *drain.Failure if the drain is aborted.
func (w *controlWatcher) startWatching(ctx context.Context) (context.Context, func(), error) {
	controls, err := readControlsUnlessPaused(ctx, w.api, w.pool)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is unchanged: %w", w.pool, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	applyControls := func(controls journal.Controls) {
		if w.paused.Store(controls.PausedAt != ""); slices.Contains(controls.AbortedPools, w.pool) {
			cancel(&drain.Failure{Reason: drain.ReasonAborted})
		}
	}
	applyControls(controls)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(controlsPollInterval):
			case <-ctx.Done():
				return
			}
			if controls, err := journal.ReadControls(ctx, w.api); err == nil {
				applyControls(controls)
			}
		}
	}()
	return ctx, func() { cancel(context.Canceled); <-done }, nil
}

// waitUntilResumed is for the steps outside drain.Controller, which checks for a pause by itself.
func (w *controlWatcher) waitUntilResumed(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, w.timeout, errors.New("drain.timeout expired while the drain was paused"))
	defer cancel()
	for w.paused.Load() && ctx.Err() == nil {
		w.status.showWait("%s", drain.WaitResume)
		time.Sleep(cachePollInterval)
	}
	return context.Cause(ctx)
}

// PauseDrains pauses every drain in a cluster, and keeps later runs from starting one.
func PauseDrains(ctx context.Context, api kube.API) error {
	return journal.UpdateControls(ctx, api, func(controls *journal.Controls) {
		controls.PausedAt = cmp.Or(controls.PausedAt, time.Now().UTC().Format(time.RFC3339))
	})
}

// ResumeDrains ends a pause, and allows the aborted drains to be retried.
func ResumeDrains(ctx context.Context, api kube.API) error {
	stored, err := journal.Read(ctx, api)
	if err == nil && len(stored.Entries) > 0 {
		_, err = journal.Update(ctx, api, func(j *journal.Journal) {
			for _, entry := range j.Entries {
				wasAborted := entry.RollbackCause != nil && entry.RollbackCause.Reason == drain.ReasonAborted
				if wasAborted && entry.Outcome == journal.OutcomeRolledBack {
					entry.RollbackCause = nil
				}
			}
		})
	}
	if err != nil {
		return err
	}
	return journal.UpdateControls(ctx, api, func(controls *journal.Controls) { controls.PausedAt = "" })
}

// ListUnfinishedDrains returns the drains that have begun, have not been rolled back, and whose pools have nodes.
func ListUnfinishedDrains(ctx context.Context, api kube.API) (unfinished []*journal.Entry, err error) {
	stored, err := journal.Read(ctx, api)
	if err != nil {
		return nil, err
	}
	for _, pool := range slices.Sorted(maps.Keys(stored.Entries)) {
		entry := stored.Entries[pool]
		if entry.StartedAt.IsZero() || entry.Outcome == journal.OutcomeCanceled ||
			entry.Outcome == journal.OutcomeRolledBack {
			continue
		}
		// A batched drain may have deleted the last node before it finished.
		isMidBatches := entry.Outcome != journal.OutcomeDrained && entry.OriginalSizes != nil
		if node, err := kubestate.FetchAnyNode(ctx, api, pool); err != nil {
			return nil, err
		} else if node != nil || isMidBatches {
			unfinished = append(unfinished, entry)
		}
	}
	return unfinished, nil
}

// RequestAbort requests the rollback of entries, and returns once no run holds the cluster's Lease.
func RequestAbort(ctx context.Context, api kube.API, log Logger, entries []*journal.Entry) error {
	err := journal.UpdateControls(ctx, api, func(controls *journal.Controls) {
		for _, entry := range entries {
			controls.AbortedPools = append(controls.AbortedPools, entry.Pool)
		}
	})
	for loggedHolder := ""; err == nil; time.Sleep(2 * cachePollInterval) {
		var holder string
		holder, err = kube.RetryTransient(ctx, func() (string, error) { return journal.GetLeaseHolder(ctx, api) })
		if holder == "" {
			break
		} else if holder != loggedHolder {
			loggedHolder = holder
			log.Infof("waiting for the run %s to roll back", holder)
		}
	}
	return err
}

// RollBackAbortedDrain carries out a requested abort of a drain that no run is working on.
func (r Reconciler) RollBackAbortedDrain(ctx context.Context, entry *journal.Entry) error {
	err := r.DrainPool(ctx, DrainRequest{
		Pool: entry.Pool, Successor: entry.Successor, IsRotation: entry.IsRotation,
		Settings: (*plan.Settings)(entry.Settings),
	})
	if errors.Is(err, errRolledBack) {
		return nil
	}
	return err
}
