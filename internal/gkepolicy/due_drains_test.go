package gkepolicy_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestPlanDrains(t *testing.T) {
	type request = gkepolicy.DrainRequest
	type plan = gkepolicy.DrainPlan
	newRecord := func(successor string, retryCount int, predecessors ...string) gkepolicy.DrainRecord {
		return gkepolicy.DrainRecord{Successor: successor, Predecessors: predecessors, RetryCount: retryCount}
	}
	previous, retired := newRecord("b", 0, "a"), []string{"a", "b"}
	for _, test := range []struct {
		name    string
		request request
		// existingPools is nil if no lookup is expected.
		existingPools []string
		expected      plan
	}{
		{"first generation", request{Name: "a", IsNew: true}, nil, plan{Record: newRecord("a", 0)}},
		{"never rotated", request{Name: "a", Previous: newRecord("a", 0)}, nil, plan{Record: newRecord("a", 0)}},
		{
			"rotation drains only the last active generation",
			request{Name: "c", IsNew: true, StoredName: "b", Retired: retired, Previous: previous}, nil,
			plan{Record: newRecord("c", 0, "b"), Due: []string{"b"}, ChangesReport: true},
		},
		{
			"rotation with no previous record", request{Name: "c", IsNew: true, StoredName: "b", Retired: retired}, nil,
			plan{Record: newRecord("c", 0, "b"), Due: []string{"b"}, ChangesReport: true},
		},
		{
			"rotation after a failed drain",
			request{Name: "c", IsNew: true, StoredName: "b", Retired: retired, Previous: previous, WasUnfinished: true},
			nil, plan{Record: newRecord("c", 0, "a", "b"), Due: []string{"a", "b"}, ChangesReport: true},
		},
		{
			"killed after the create", request{Name: "c", StoredName: "c", Retired: retired, Previous: previous}, nil,
			plan{Record: newRecord("c", 0, "b"), Due: []string{"b"}, ChangesReport: true},
		},
		{
			"predecessor is not retired", request{Name: "c", IsNew: true, StoredName: "b", Previous: previous}, nil,
			plan{Record: newRecord("c", 0)},
		},
		{"rotation has finished", request{Name: "b", Previous: previous}, []string{"b"}, plan{Record: previous}},
		{
			"deletion has failed", request{Name: "b", Previous: previous}, []string{"a", "b"},
			plan{Record: newRecord("b", 1, "a"), ChangesReport: true},
		},
		{
			"drain has failed", request{Name: "b", Previous: previous, WasUnfinished: true}, []string{"b"},
			plan{Record: newRecord("b", 1, "a"), Due: []string{"a"}, ChangesReport: true},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual, err := gkepolicy.PlanDrains(test.request, func() ([]string, error) {
				require.NotNil(t, test.existingPools, "unexpected lookup")
				return test.existingPools, nil
			})
			require.NoError(t, err)
			assert.Equal(t, test.expected, actual)
		})
	}
}

func TestPlanDrainsReturnsLookupError(t *testing.T) {
	request := gkepolicy.DrainRequest{
		Name: "b", Previous: gkepolicy.DrainRecord{Successor: "b", Predecessors: []string{"a"}},
	}
	_, err := gkepolicy.PlanDrains(request, func() ([]string, error) { return nil, errLookup })
	require.ErrorIs(t, err, errLookup)
}

func TestDrainRecordStoredFormat(t *testing.T) {
	actual, err := json.Marshal(gkepolicy.DrainRecord{Successor: "b", Predecessors: []string{"a"}, RetryCount: 2})
	require.NoError(t, err)
	assert.JSONEq(t, `{"pool": "b", "from": ["a"], "tries": 2}`, string(actual))
}
