package gkepolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestComputeInitialNodeCount(t *testing.T) {
	const region, zone = "europe-west1", "europe-west1-b"
	newTotalLimits := func(minimum, maximum int64) *container.NodePoolAutoscaling {
		return &container.NodePoolAutoscaling{TotalMinNodeCount: minimum, TotalMaxNodeCount: maximum}
	}
	for _, test := range []struct {
		name        string
		nodeCount   *int
		autoscaling *container.NodePoolAutoscaling
		zones       []string
		location    string
		expected    int64
	}{
		{"default", nil, nil, nil, region, 1},
		{"fixed size of zero", new(0), nil, nil, region, 0},
		{"minimum per zone", nil, &container.NodePoolAutoscaling{MinNodeCount: 2, MaxNodeCount: 5}, nil, region, 2},
		{"total minimum is rounded up", nil, newTotalLimits(4, 9), nil, region, 2},
		{"total maximum is not exceeded", nil, newTotalLimits(4, 5), nil, region, 1},
		{"zonal cluster", nil, newTotalLimits(4, 9), nil, zone, 4},
		{"explicit zones", nil, newTotalLimits(6, 9), []string{zone, "europe-west1-c"}, region, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual := gkepolicy.ComputeInitialNodeCount(test.nodeCount, test.autoscaling, test.zones, test.location)
			assert.Equal(t, test.expected, actual)
		})
	}
}
