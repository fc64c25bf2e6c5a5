package gkepolicy_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
)

var (
	now       = time.Date(2027, time.January, 15, 0, 0, 0, 0, time.UTC)
	errLookup = errors.New("lookup failed")
)

// newExclusion returns a maintenance exclusion that starts and ends the given numbers of days after now.
func newExclusion(scope string, startDay, endDay int) container.TimeWindow {
	return container.TimeWindow{
		StartTime:                   now.AddDate(0, 0, startDay).Format(time.RFC3339),
		EndTime:                     now.AddDate(0, 0, endDay).Format(time.RFC3339),
		MaintenanceExclusionOptions: &container.MaintenanceExclusionOptions{Scope: scope},
	}
}

func newClusterWithExclusions(exclusions map[string]container.TimeWindow) *container.Cluster {
	return &container.Cluster{MaintenancePolicy: &container.MaintenancePolicy{
		Window: &container.MaintenanceWindow{MaintenanceExclusions: exclusions},
	}}
}

// requireErrorMatches requires that err contains expected, or that err is nil if expected is empty.
func requireErrorMatches(t *testing.T, expected string, err error) {
	t.Helper()
	if expected == "" {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, expected)
	}
}

// assertSingleWarning asserts that there is one warning and it contains expected, or none if expected is empty.
func assertSingleWarning(t *testing.T, expected string, warnings []string) {
	t.Helper()
	if expected == "" {
		assert.Empty(t, warnings)
	} else if assert.Len(t, warnings, 1) {
		assert.Contains(t, warnings[0], expected)
	}
}
