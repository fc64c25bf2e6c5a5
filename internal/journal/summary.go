package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/poolshift/poolshift/internal/textformat"
)

// Summary is the report of a drain, over all its attempts. It is kept after the pool has been deleted.
type Summary struct {
	Pool      string `json:"pool"`
	Successor string `json:"successor,omitempty"`
	Reason    string `json:"why,omitempty"`
	// StartedAt is the time of the first attempt, and EndedAt that of the outcome.
	StartedAt time.Time `json:"began,omitzero"`
	EndedAt   time.Time `json:"ended,omitzero"`
	Outcome   Outcome   `json:"outcome,omitempty"`
	// Seconds is the total duration of its attempts.
	Seconds   float64 `json:"seconds,omitempty"`
	MovedPods int     `json:"pods,omitempty"`
	// Downtimes holds the seconds for which each workload had no Ready pod.
	Downtimes map[Workload]float64 `json:"down,omitempty"`
	// RolledBack holds the workloads that a rollback restored.
	RolledBack []Workload `json:"wentBack,omitempty"`
}

const durationPrecision = 100 * time.Millisecond

func addSeconds(seconds float64, added time.Duration) float64 {
	return (toDuration(seconds) + added).Round(durationPrecision).Seconds()
}

func toDuration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(durationPrecision)
}

// AddAttempt adds the duration of one attempt, and the pods that it moved.
func (s *Summary) AddAttempt(duration time.Duration, movedPods int) {
	s.Seconds, s.MovedPods = addSeconds(s.Seconds, duration), s.MovedPods+movedPods
}

// AddDowntime adds to the time for which workload had no Ready pod.
func (s *Summary) AddDowntime(workload Workload, downtime time.Duration) {
	if s.Downtimes == nil {
		s.Downtimes = map[Workload]float64{}
	}
	s.Downtimes[workload] = addSeconds(s.Downtimes[workload], downtime)
}

// listByDowntime returns the workloads that were down, the longest first.
func (s Summary) listByDowntime() []Workload {
	return slices.SortedFunc(maps.Keys(s.Downtimes), func(a, b Workload) int {
		return cmp.Or(cmp.Compare(s.Downtimes[b], s.Downtimes[a]), cmp.Compare(a.String(), b.String()))
	})
}

// maxArchivedWorkloads bounds each list of a Summary in the history, so that the journal stays small.
const maxArchivedWorkloads = 200

func (s Summary) truncateLists() Summary {
	byDowntime := s.listByDowntime()
	s.Downtimes, s.RolledBack = maps.Clone(s.Downtimes), s.RolledBack[:min(len(s.RolledBack), maxArchivedWorkloads)]
	for _, workload := range byDowntime[min(len(byDowntime), maxArchivedWorkloads):] {
		delete(s.Downtimes, workload)
	}
	return s
}

// String formats the report for users.
func (s Summary) String() string {
	var text strings.Builder
	destination := cmp.Or(s.Successor, "the remaining nodes")
	switch duration := toDuration(s.Seconds); s.Outcome {
	case OutcomeDrained:
		fmt.Fprintf(&text, "%s was drained in %s", s.Pool, duration)
	case OutcomeShrunk:
		fmt.Fprintf(&text, "%s was scaled down in %s", s.Pool, duration)
	case OutcomeRolledBack:
		fmt.Fprintf(&text, "the drain of %s was rolled back after %s", s.Pool, duration)
	case OutcomeCanceled:
		fmt.Fprintf(&text, "the drain of %s was canceled after %s", s.Pool, duration)
	case OutcomeFailed, OutcomeRollingBack:
		fmt.Fprintf(&text, "the drain of %s stopped after %s", s.Pool, duration)
	default:
		return fmt.Sprintf("%s has been draining to %s since %s (%s)",
			s.Pool, destination, s.StartedAt.Format(time.RFC3339), s.Reason)
	}
	fmt.Fprintf(&text, ". Reason: %s. Pods moved to %s: %d.", cmp.Or(s.Reason, "not recorded"), destination, s.MovedPods)
	var downtimes, rolledBack []string
	for _, workload := range s.listByDowntime() {
		downtimes = append(downtimes, fmt.Sprintf("%s, for %s", workload, toDuration(s.Downtimes[workload])))
	}
	for _, workload := range s.RolledBack {
		rolledBack = append(rolledBack, workload.String())
	}
	if len(downtimes) == 0 {
		text.WriteString(" No workload was down.")
	} else {
		text.WriteString(" These workloads were down:" + textformat.FormatList(downtimes))
	}
	if len(rolledBack) > 0 {
		text.WriteString("\nThese workloads were rolled back:" + textformat.FormatList(rolledBack))
	}
	return text.String()
}
