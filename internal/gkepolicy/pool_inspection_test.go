package gkepolicy_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/rollout"
)

type fakePoolReader struct {
	cluster                      *container.Cluster
	pool                         *container.NodePool
	exceedsLimit, canRemoveNodes bool
}

func (r fakePoolReader) GetCluster(context.Context) (*container.Cluster, error) {
	return r.cluster, nil
}

func (r fakePoolReader) GetPool(context.Context, string) (*container.NodePool, error) {
	return r.pool, nil
}

func (r fakePoolReader) ExceedsLimit(context.Context, string, capacity.Limit) (bool, error) {
	return r.exceedsLimit, nil
}

func (r fakePoolReader) CanRemoveNodes(context.Context) bool { return r.canRemoveNodes }

func TestInspectPool(t *testing.T) {
	type inspection = gkepolicy.PoolInspection
	small := rollout.MutableSettings{Limit: capacity.NewLimit(new(1), nil)}
	large := rollout.MutableSettings{Limit: capacity.NewLimit(new(3), nil)}
	due := inspection{HasReadyMarker: true, IsRotationDue: true, Now: now}
	shrink := inspection{
		HasReadyMarker: true, DrainEnabled: true, HasFixedSize: true, Current: large, LastApplied: large, Desired: small,
	}
	newReaderWithExclusion := func(scope string) *fakePoolReader {
		exclusions := map[string]container.TimeWindow{"sale": newExclusion(scope, -1, 1)}
		return &fakePoolReader{cluster: newClusterWithExclusions(exclusions)}
	}
	newReaderWithStatus := func(status string) *fakePoolReader {
		return &fakePoolReader{pool: &container.NodePool{Status: status}}
	}
	for _, test := range []struct {
		name string
		pool inspection
		// reader is nil if no lookup is expected.
		reader   *fakePoolReader
		expected generation.InspectionResult
	}{
		{name: "unchanged", pool: inspection{HasReadyMarker: true, DrainEnabled: true}},
		{name: "resized with drain disabled", pool: inspection{HasReadyMarker: true, Current: large, Desired: small}},
		{"shrinks", shrink, &fakePoolReader{exceedsLimit: true, canRemoveNodes: true},
			generation.InspectionResult{WillShrink: true}},
		{"already within the limit", shrink, &fakePoolReader{}, generation.InspectionResult{}},
		{
			"shrinks without permission", shrink, &fakePoolReader{exceedsLimit: true},
			generation.InspectionResult{WillShrink: true, Reasons: []string{
				"nodeCount is lowered, and removing specific nodes requires " + gcp.InstanceGroupUpdatePermission,
			}},
		},
		{
			"due during an exclusion", due, newReaderWithExclusion("NO_UPGRADES"),
			generation.InspectionResult{BlockedBy: "the maintenance exclusion sale", BlockedUntil: now.AddDate(0, 0, 1)},
		},
		{"due while patches are allowed", due, newReaderWithExclusion("NO_MINOR_UPGRADES"), generation.InspectionResult{}},
		{"due in a deleted cluster", due, &fakePoolReader{}, generation.InspectionResult{}},
		{"no marker, running", inspection{}, newReaderWithStatus("RUNNING"), generation.InspectionResult{}},
		{"no marker, failed", inspection{}, newReaderWithStatus("ERROR"), generation.InspectionResult{Failed: true}},
		{"no marker, being deleted", inspection{}, newReaderWithStatus("STOPPING"),
			generation.InspectionResult{Failed: true}},
		{"no marker, deleted", inspection{}, &fakePoolReader{}, generation.InspectionResult{Failed: true}},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual, err := gkepolicy.InspectPool(t.Context(), test.pool, func() (gkepolicy.PoolReader, error) {
				require.NotNil(t, test.reader, "unexpected lookup")
				return test.reader, nil
			})
			require.NoError(t, err)
			assert.Equal(t, test.expected, actual)
		})
	}
}

func TestInspectPoolReturnsReasonsWithReaderError(t *testing.T) {
	pool := gkepolicy.PoolInspection{
		Current: rollout.MutableSettings{Zones: []string{"zone-a", "zone-b"}},
		Desired: rollout.MutableSettings{Zones: []string{"zone-a"}},
	}
	finding, err := gkepolicy.InspectPool(t.Context(), pool, func() (gkepolicy.PoolReader, error) {
		return nil, errLookup
	})
	require.ErrorIs(t, err, errLookup)
	require.Len(t, finding.Reasons, 1)
	assert.Contains(t, finding.Reasons[0], "zone-b")
}

func TestPoolDriftWarnings(t *testing.T) {
	for _, test := range []struct{ name, current, original, desired, removedZones, expected string }{
		{name: "no drift", current: "E2-small", original: "e2-small", desired: "e2-small"},
		{name: "option is edited", current: "e2-small", original: "e2-small", desired: "e2-medium"},
		{name: "option is an output", current: "e2-small"},
		{
			name: "machine type has drifted", current: "e2-medium", original: "e2-small", desired: "e2-small",
			expected: "web-1 runs on e2-medium, not on e2-small",
		},
		{name: "zones are removed", removedZones: "zone-a", expected: "web-1 remains in zone-a"},
	} {
		t.Run(test.name, func(t *testing.T) {
			drift := gkepolicy.PoolDrift{
				Name: "web-1", CurrentMachineType: test.current, OriginalMachineType: test.original,
				DesiredMachineType: test.desired, RemovedZones: test.removedZones,
			}
			assertSingleWarning(t, test.expected, drift.ListWarnings())
		})
	}
}
