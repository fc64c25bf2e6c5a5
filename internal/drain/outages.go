package drain

import (
	"sync"
	"time"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// OutageTracker measures how long workloads have had no Ready pod.
type OutageTracker struct {
	mu        sync.Mutex
	downSince map[kubestate.Workload]time.Time
	totals    map[kubestate.Workload]time.Duration
}

func newOutageTracker() *OutageTracker {
	return &OutageTracker{downSince: map[kubestate.Workload]time.Time{}, totals: map[kubestate.Workload]time.Duration{}}
}

func (t *OutageTracker) recordObservation(observed plan.Observation, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shouldServe := !observed.RunsToCompletion && observed.Baseline.Healthy > 0 && observed.Replicas > 0
	since, wasDown := t.downSince[observed.Workload]
	switch isDown := shouldServe && observed.CountPods(plan.Pod.IsServing) == 0; {
	case isDown && !wasDown:
		t.downSince[observed.Workload] = now
	case !isDown && wasDown:
		t.totals[observed.Workload] += now.Sub(since)
		delete(t.downSince, observed.Workload)
	}
}

// TakeDowntimes returns the downtime of each of workloads that has had any, and resets it.
func (t *OutageTracker) TakeDowntimes(workloads plan.Baselines) map[kubestate.Workload]time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	downtimes := map[kubestate.Workload]time.Duration{}
	for workload := range workloads {
		total := t.totals[workload]
		if since, isDown := t.downSince[workload]; isDown {
			total += time.Since(since)
		}
		if total > 0 {
			downtimes[workload] = total
		}
		delete(t.totals, workload)
		delete(t.downSince, workload)
	}
	return downtimes
}
