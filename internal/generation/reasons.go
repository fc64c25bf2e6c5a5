package generation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// listRotationReasons returns the causes for replacing active with desired. It is empty if there are none.
func (in DecisionInput) listRotationReasons(active, desired Generation) []string {
	reasons := slices.Clone(in.Inspection.Reasons)
	if active.Hash != desired.Hash {
		reasons = append(reasons, diffSummaries(active.Summary, desired.Summary)...)
	}
	if active.MayBeSecret || desired.MayBeSecret {
		reasons = redactValues(reasons)
	}
	if active.Key != desired.Key {
		reasons = append(reasons, fmt.Sprintf("key: %s -> %s", active.Key, desired.Key))
	}
	if active.Scope != desired.Scope {
		reasons = append(reasons, fmt.Sprintf("scope: %s -> %s", active.Scope, desired.Scope))
	}
	if active.Token != desired.Token {
		reasons = append(reasons, "rotation.token changed")
	}
	if in.shouldRotateOnSchedule(active) {
		reasons = append(reasons, "the scheduled time "+active.Due.Format(time.RFC3339)+" has passed")
	}
	return reasons
}

// formatDeferralReason explains why g is not rotated although g.Due has passed. It is empty if g.Due has not passed.
func (in DecisionInput) formatDeferralReason(g Generation) string {
	blocker, until := in.Inspection.BlockedBy, in.Inspection.BlockedUntil
	switch {
	case !in.hasScheduledTimePassed(g):
		return ""
	case blocker == "":
		return "its window has closed, and the next opens at " + in.Schedule.Next(in.Now).Format(time.RFC3339)
	case in.Schedule.isWindowOpen(until):
		return fmt.Sprintf("%s lasts until %s", blocker, until.UTC().Format(time.RFC3339))
	default:
		return fmt.Sprintf("%s lasts until %s, and the next window opens at %s",
			blocker, until.UTC().Format(time.RFC3339), in.Schedule.Next(until).Format(time.RFC3339))
	}
}

// diffSummaries returns a line "path: old -> new" for each path whose value differs. The caller has found that the
// hashes differ, so equal summaries mean that a secret changed.
func diffSummaries(before, after map[string]string) []string {
	paths := maps.Clone(after)
	maps.Copy(paths, before)
	formatValue := func(summary map[string]string, path string) string {
		if text, ok := summary[path]; ok {
			return cmp.Or(text, `""`)
		}
		return "(default)"
	}
	var changes []string
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if from, to := formatValue(before, path), formatValue(after, path); from != to {
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", path, from, to))
		}
	}
	if changes == nil {
		return []string{"a secret value changed"}
	}
	return changes
}

// redactValues replaces each reason of the form "option: details" with "option changed".
func redactValues(reasons []string) []string {
	for i, reason := range reasons {
		if option, _, ok := strings.Cut(reason, ": "); ok {
			reasons[i] = option + " changed"
		}
	}
	return slices.Compact(reasons)
}
