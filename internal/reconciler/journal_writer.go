package reconciler

import (
	"context"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// journalWriter updates the journal for one attempt, and keeps the last version that it stored.
type journalWriter struct {
	api  kube.API
	pool string
	// stored is nil until the attempt has been recorded.
	stored *journal.Journal
}

// getEntry returns the entry of the pool that is drained.
func (w *journalWriter) getEntry() *journal.Entry { return w.stored.GetOrCreateEntry(w.pool) }

func (w *journalWriter) updateJournal(ctx context.Context, edit func(*journal.Journal)) error {
	stored, err := journal.Update(ctx, w.api, edit)
	if err == nil {
		w.stored = stored
	}
	return err
}

func (w *journalWriter) updateEntry(ctx context.Context, edit func(*journal.Entry)) error {
	return w.updateJournal(ctx, func(j *journal.Journal) { edit(j.GetOrCreateEntry(w.pool)) })
}

// decodeBaselines returns a copy of entry's MovedWorkloads.
func decodeBaselines(entry *journal.Entry) plan.Baselines {
	baselines := make(plan.Baselines, len(entry.MovedWorkloads))
	for workload, baseline := range entry.MovedWorkloads {
		baselines[kubestate.Workload(workload)] = plan.Baseline(baseline)
	}
	return baselines
}

// addMovedWorkloads adds workloads to entry. One that entry has already keeps the stricter baseline.
func addMovedWorkloads(entry *journal.Entry, workloads plan.Baselines) {
	merged := decodeBaselines(entry)
	merged.Merge(workloads)
	entry.MovedWorkloads = make(map[journal.Workload]journal.Baseline, len(merged))
	for workload, baseline := range merged {
		entry.MovedWorkloads[journal.Workload(workload)] = journal.Baseline(baseline)
	}
}

// mergeUnfinishedBaselines returns the baselines of every unfinished drain, which share each workload's disruption
// limit.
func mergeUnfinishedBaselines(stored *journal.Journal) plan.Baselines {
	merged := plan.Baselines{}
	for _, entry := range stored.Entries {
		if entry.Outcome != journal.OutcomeDrained {
			merged.Merge(decodeBaselines(entry))
		}
	}
	return merged
}

// ReadJournal returns the cluster's journal.
func (r Reconciler) ReadJournal(ctx context.Context) (*journal.Journal, error) {
	cluster, err := r.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return journal.Read(ctx, cluster.API)
}
