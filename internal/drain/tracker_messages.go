package drain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/textformat"
)

const waitFirstObservation = "its first reconcile"

// newUnfinishedError wraps cause with the result of formatRemainders.
func (t *tracker) newUnfinishedError(cause error, lines []string, podCount int, isPaused bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if isPaused {
		lines = append([]string{"waiting for " + WaitResume}, lines...)
	}
	if t.lastErr != nil {
		lines = append([]string{"last failed request: " + t.lastErr.Error()}, lines...)
	}
	if len(lines) == 0 {
		return cause
	}
	maxLines := max(20, t.stages.CountBlocking()+1)
	return fmt.Errorf("%w, with %s left to move:%s",
		cause, textformat.FormatCount(podCount, "pod"), textformat.FormatTruncatedList(lines, maxLines))
}

// getPriority returns 0 for a workload that blocks the drain, 2 for one that is only deferred, and otherwise 1.
func (t *tracker) getPriority(workload kubestate.Workload) int {
	if status := t.remainders[workload].status; status.Blocks || status.Slot.Stage == plan.StageBlockedByPDB {
		return 0
	} else if t.deferred[workload] {
		return 2
	}
	return 1
}

// formatRemainders returns a line for each workload and cause, in order of priority, and the number of remaining pods.
func (t *tracker) formatRemainders() (lines []string, podCount int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var byPriority [3][]string
	for workload, remaining := range t.remainders {
		group, podsByCause := &byPriority[t.getPriority(workload)], map[string][]string{}
		for _, pending := range remaining.pods {
			podsByCause[pending.WaitingFor] = append(podsByCause[pending.WaitingFor], pending.Pod.Name)
		}
		for waitingFor, pods := range podsByCause {
			names := textformat.JoinTruncated(pods, 3, ", ")
			*group = append(*group, fmt.Sprintf("%s: waiting for %s (%s)", workload, waitingFor, names))
		}
		if len(remaining.pods) == 0 {
			waitingFor := cmp.Or(remaining.recoveryWait, waitFirstObservation)
			*group = append(*group, fmt.Sprintf("%s: waiting for %s", workload, waitingFor))
		}
		podCount += len(remaining.pods)
	}
	for _, group := range byPriority {
		lines = append(lines, slices.Sorted(slices.Values(group))...)
	}
	return lines, podCount
}

// formatMostUrgent describes the workload of the highest priority, and among those the one with the most pods to move.
func (t *tracker) formatMostUrgent() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	compareUrgency := func(a, b kubestate.Workload) int {
		return cmp.Or(t.getPriority(a)-t.getPriority(b), len(t.remainders[b].pods)-len(t.remainders[a].pods),
			cmp.Compare(a.Name, b.Name))
	}
	var urgent kubestate.Workload
	for workload := range t.remainders {
		if urgent == (kubestate.Workload{}) || compareUrgency(workload, urgent) < 0 {
			urgent = workload
		}
	}
	waitingFor := t.remainders[urgent].recoveryWait
	for _, pending := range slices.Backward(t.remainders[urgent].pods) {
		if !pending.Pod.Terminating || waitingFor == "" {
			waitingFor = pending.WaitingFor
		}
	}
	return fmt.Sprintf("%s/%s: waiting for %s", urgent.Namespace, urgent.Name, cmp.Or(waitingFor, waitFirstObservation))
}
