package gkepolicy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	container "google.golang.org/api/container/v1"
)

// Exclusion is one of a cluster's maintenance exclusions.
type Exclusion struct {
	Name string
	End  time.Time
	// AllowsPatches is true if the exclusion forbids only minor version upgrades. Every other scope also forbids node
	// upgrades.
	AllowsPatches bool
}

func (e *Exclusion) String() string { return "the maintenance exclusion " + e.Name }

// hasPriorityOver orders exclusions by strictness, and then by end time.
func (e *Exclusion) hasPriorityOver(other *Exclusion) bool {
	if e.AllowsPatches != other.AllowsPatches {
		return other.AllowsPatches
	}
	return e.End.After(other.End)
}

// FindActiveExclusion returns the strictest exclusion that is active at now, or nil. Among equally strict exclusions
// it returns the one that ends last.
func FindActiveExclusion(cluster *container.Cluster, now time.Time) *Exclusion {
	policy := cmp.Or(cluster.MaintenancePolicy, &container.MaintenancePolicy{})
	periods := cmp.Or(policy.Window, &container.MaintenanceWindow{}).MaintenanceExclusions
	var active *Exclusion
	for _, name := range slices.Sorted(maps.Keys(periods)) {
		period := periods[name]
		start, _ := time.Parse(time.RFC3339, period.StartTime) // GKE returns only valid timestamps.
		end, _ := time.Parse(time.RFC3339, period.EndTime)
		if now.Before(start) || !now.Before(end) {
			continue
		}
		scope := cmp.Or(period.MaintenanceExclusionOptions, &container.MaintenanceExclusionOptions{}).Scope
		exclusion := &Exclusion{Name: name, End: end, AllowsPatches: scope == "NO_MINOR_UPGRADES"}
		if active == nil || exclusion.hasPriorityOver(active) {
			active = exclusion
		}
	}
	return active
}

// GKE requires minMaintenanceTime of open maintenance window in any period of rollingPeriodDays days.
const (
	minMaintenanceTime = 48 * time.Hour
	rollingPeriodDays  = 92
)

// TimeRange is the interval from Start to End.
type TimeRange struct{ Start, End time.Time }

// MaintenanceWindow is a cluster's recurring maintenance window.
type MaintenanceWindow struct {
	// StartOffset is the time from midnight UTC to the start of the window.
	StartOffset time.Duration
	Duration    time.Duration
	// Days are the weekdays on which the window starts, such as "MON". Empty means every day.
	Days []string
}

// HasRequiredAvailability reports whether the window meets GKE's minimum outside exclusions, which are those of scope
// NO_UPGRADES. It checks only the periods around the start of each exclusion: with no exclusion, even the shortest
// valid window meets the minimum.
func (w MaintenanceWindow) HasRequiredAvailability(exclusions []TimeRange) bool {
	for _, exclusion := range exclusions {
		availableByDay := make([]time.Duration, 2*rollingPeriodDays)
		for i := range availableByDay {
			midnight := exclusion.Start.Truncate(24*time.Hour).AddDate(0, 0, i-rollingPeriodDays)
			availableByDay[i] = w.computeAvailableTime(midnight, exclusions)
		}
		for firstDay := range rollingPeriodDays + 1 {
			var total time.Duration
			for _, available := range availableByDay[firstDay : firstDay+rollingPeriodDays] {
				total += available
			}
			if total < minMaintenanceTime {
				return false
			}
		}
	}
	return true
}

// computeAvailableTime returns how much of the window that starts on the day of midnight is outside exclusions. An
// hour that is only partly excluded counts as available.
func (w MaintenanceWindow) computeAvailableTime(midnight time.Time, exclusions []TimeRange) time.Duration {
	start := midnight.Add(w.StartOffset)
	if len(w.Days) > 0 && !slices.Contains(w.Days, strings.ToUpper(start.Format("Mon"))) {
		return 0
	}
	end := start.Add(w.Duration)
	var available time.Duration
	for hour := start; hour.Before(end); hour = hour.Add(time.Hour) {
		isExcluded := slices.ContainsFunc(exclusions, func(exclusion TimeRange) bool {
			return !hour.Before(exclusion.Start) && !hour.Add(time.Hour).After(exclusion.End)
		})
		if !isExcluded {
			available += min(time.Hour, end.Sub(hour))
		}
	}
	return available
}
