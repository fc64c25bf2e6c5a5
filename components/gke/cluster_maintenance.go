package gke

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// maxNoUpgradesExclusions is GKE's limit on the number of exclusions of scope NO_UPGRADES.
const maxNoUpgradesExclusions = 3

func (m Maintenance) validateOptions(hasReleaseChannel bool) error {
	var problems validate.Problems
	windowStart, err := m.parseStart()
	if err != nil {
		problems.Addf("start", "%.80q is not a time of day, such as \"03:00\"", m.Start)
	}
	if m.Duration < 4*time.Hour || m.Duration > 24*time.Hour {
		problems.Addf("duration", "%s is outside 4h to 24h", m.Duration)
	}
	var noUpgrades []gkepolicy.TimeRange
	for _, name := range slices.Sorted(maps.Keys(m.Exclusions)) {
		exclusion, path := m.Exclusions[name], validate.JoinPath("exclusions", name)
		timeRange := exclusion.parseTimeRange(&problems, path)
		if exclusion.Scope == NoUpgrades {
			noUpgrades = append(noUpgrades, timeRange)
		} else if !hasReleaseChannel {
			problems.Addf(path+".scope", "needs a release channel")
		}
	}
	window := gkepolicy.MaintenanceWindow{
		StartOffset: windowStart.Sub(windowStart.Truncate(24 * time.Hour)), Duration: m.Duration, Days: m.Days,
	}
	if len(noUpgrades) > maxNoUpgradesExclusions {
		problems.Addf("exclusions", "GKE allows at most %d with scope NO_UPGRADES",
			validate.MarkPublic(maxNoUpgradesExclusions))
	} else if len(problems) == 0 && !window.HasRequiredAvailability(noUpgrades) {
		problems.Addf("exclusions", "GKE needs 48 hours of maintenance window in any 92 days, outside exclusions with "+
			"scope NO_UPGRADES; shorten those, extend the window, or use scope NO_MINOR_OR_NODE_UPGRADES")
	}
	return problems.Err()
}

// parseTimeRange returns the exclusion's start and end. If they are invalid, it adds problems under path.
func (e Exclusion) parseTimeRange(problems *validate.Problems, path string) gkepolicy.TimeRange {
	const invalidDate = "is not a date, such as 2027-11-26, or an RFC 3339 time"
	start, err := parseDate(e.Start)
	if err != nil {
		problems.Addf(path+".start", invalidDate)
	}
	end, err := parseDate(e.End)
	if err != nil {
		problems.Addf(path+".end", invalidDate)
	} else if !end.After(start) {
		problems.Addf(path+".end", "is not after start")
	}
	return gkepolicy.TimeRange{Start: start, End: end}
}

// parseStart returns the start of the first window. The date is arbitrary, because GKE reads only the time of day.
func (m Maintenance) parseStart() (time.Time, error) {
	return time.Parse("2006-01-02 15:04", "2024-01-01 "+m.Start)
}

// parseDate parses an RFC 3339 time, or a date as midnight UTC.
func parseDate(text string) (time.Time, error) {
	if !strings.Contains(text, "T") {
		text += "T00:00:00Z"
	}
	parsed, err := time.Parse(time.RFC3339, text)
	return parsed.UTC(), err
}

func (m Maintenance) toProviderInputs() *container.ClusterMaintenancePolicyArgs {
	start, _ := m.parseStart() // validateOptions reports the error.
	window := &container.ClusterMaintenancePolicyRecurringWindowArgs{
		StartTime:  pulumi.String(start.Format(time.RFC3339)),
		EndTime:    pulumi.String(start.Add(m.Duration).Format(time.RFC3339)),
		Recurrence: pulumi.String(formatRecurrence(nil)),
	}
	if m.DaysInput != nil {
		window.Recurrence = specs.ConvertInput[pulumi.StringOutput](m.DaysInput, formatRecurrence)
	}
	policy := &container.ClusterMaintenancePolicyArgs{RecurringWindow: window}
	if m.ExclusionsInput != nil {
		policy.MaintenanceExclusions = specs.ConvertInput[container.ClusterMaintenancePolicyMaintenanceExclusionArrayOutput](
			m.ExclusionsInput, buildExclusionInputs)
	}
	return policy
}

// formatRecurrence returns the RFC 5545 rule for days. days may come from an output that has not been validated yet.
func formatRecurrence(days []string) string {
	if len(days) == 0 {
		return "FREQ=DAILY"
	}
	abbreviations := make([]string, len(days))
	for i, day := range days {
		abbreviations[i] = fmt.Sprintf("%.2s", day)
	}
	return "FREQ=WEEKLY;BYDAY=" + strings.Join(abbreviations, ",")
}

func buildExclusionInputs(exclusions map[string]Exclusion) []container.ClusterMaintenancePolicyMaintenanceExclusion {
	var inputs []container.ClusterMaintenancePolicyMaintenanceExclusion
	for _, name := range slices.Sorted(maps.Keys(exclusions)) {
		exclusion := exclusions[name]
		// The cluster is not registered unless the dates are valid.
		start, _ := parseDate(exclusion.Start)
		end, _ := parseDate(exclusion.End)
		inputs = append(inputs, container.ClusterMaintenancePolicyMaintenanceExclusion{
			ExclusionName: name, StartTime: start.Format(time.RFC3339), EndTime: end.Format(time.RFC3339),
			ExclusionOptions: &container.ClusterMaintenancePolicyMaintenanceExclusionExclusionOptions{
				Scope: exclusion.Scope,
			},
		})
	}
	return inputs
}
