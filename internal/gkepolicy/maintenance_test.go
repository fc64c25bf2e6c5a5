package gkepolicy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestFindActiveExclusion(t *testing.T) {
	type exclusions = map[string]container.TimeWindow
	assert.Nil(t, gkepolicy.FindActiveExclusion(&container.Cluster{}, now))
	for _, test := range []struct {
		name       string
		exclusions exclusions
		expected   *gkepolicy.Exclusion
	}{
		{"not started", exclusions{"a": newExclusion("NO_UPGRADES", 1, 2)}, nil},
		{"ends now", exclusions{"a": newExclusion("NO_UPGRADES", -1, 0)}, nil},
		{
			"starts now", exclusions{"a": newExclusion("NO_MINOR_UPGRADES", 0, 1)},
			&gkepolicy.Exclusion{Name: "a", End: now.AddDate(0, 0, 1), AllowsPatches: true},
		},
		{
			"strictest scope wins",
			exclusions{
				"a": newExclusion("NO_MINOR_UPGRADES", -1, 9), "b": newExclusion("NO_MINOR_OR_NODE_UPGRADES", -1, 2),
				"c": newExclusion("NO_MINOR_UPGRADES", -1, 10),
			},
			&gkepolicy.Exclusion{Name: "b", End: now.AddDate(0, 0, 2)},
		},
		{
			"latest end wins",
			exclusions{"a": newExclusion("", -1, 2), "b": newExclusion("", -1, 5), "c": newExclusion("", -1, 3)},
			&gkepolicy.Exclusion{Name: "b", End: now.AddDate(0, 0, 5)},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, gkepolicy.FindActiveExclusion(newClusterWithExclusions(test.exclusions), now))
		})
	}
}

func TestHasRequiredAvailability(t *testing.T) {
	allDay := gkepolicy.MaintenanceWindow{Duration: 24 * time.Hour}
	weekly := gkepolicy.MaintenanceWindow{StartOffset: 3 * time.Hour, Duration: 4 * time.Hour, Days: []string{"SUN"}}
	for _, test := range []struct {
		name         string
		window       gkepolicy.MaintenanceWindow
		excludedDays int
		expected     bool
	}{
		{"two full days remain", allDay, 90, true},
		{"one full day remains", allDay, 91, false},
		{"twelve weekly windows remain", weekly, 7, true},
		{"eleven weekly windows remain", weekly, 14, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			exclusions := []gkepolicy.TimeRange{{Start: now, End: now.AddDate(0, 0, test.excludedDays)}}
			assert.Equal(t, test.expected, test.window.HasRequiredAvailability(exclusions))
		})
	}
}
