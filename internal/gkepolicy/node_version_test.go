package gkepolicy_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestChooseNodeVersion(t *testing.T) {
	const (
		pinned       = "1.33.1-gke.100"
		running      = "1.33.5-gke.200"
		laterPatch   = "1.33.7-gke.300"
		controlPlane = "1.34.2-gke.400"
	)
	type request = gkepolicy.VersionRequest
	for _, test := range []struct {
		name           string
		request        request
		exclusionScope string
		// runningVersion is that of the pool "old". It defaults to running.
		runningVersion string
		// offered is nil if the lookup fails.
		offered []string

		expectedOverride, expectedWarning, expectedError string
	}{
		{name: "unset version needs no lookup", request: request{Predecessor: "old", AutoUpgrade: true}},
		{name: "control plane's minor version needs no lookup", request: request{ConfiguredVersion: "1.34"}},
		{name: "offered version", request: request{ConfiguredVersion: "1.33"}, offered: []string{running}},
		{
			name: "version is not offered", request: request{ConfiguredVersion: pinned}, offered: []string{running},
			expectedError: "version: GKE does not offer " + pinned,
		},
		{name: "lookup fails", request: request{ConfiguredVersion: pinned}, expectedWarning: errLookup.Error()},
		{
			name: "auto-upgrade has passed the pinned version", offered: []string{running},
			request: request{
				Predecessor: "old", AutoUpgrade: true, ConfiguredVersion: pinned, PredecessorConfiguredVersion: pinned,
			},
			expectedOverride: running,
		},
		{
			name: "pinned version was lowered", offered: []string{pinned},
			request: request{
				Predecessor: "old", AutoUpgrade: true, ConfiguredVersion: pinned, PredecessorConfiguredVersion: running,
			},
		},
		{
			name: "scheduled without auto-upgrade", request: request{Predecessor: "old", IsScheduled: true},
			offered: []string{running}, expectedOverride: running,
		},
		{name: "predecessor no longer exists", request: request{Predecessor: "deleted", IsScheduled: true}},
		{
			name: "inherited version is no longer offered", request: request{Predecessor: "old", IsScheduled: true},
			offered: []string{laterPatch}, expectedOverride: laterPatch, expectedWarning: "no longer offers " + running,
		},
		{
			name: "scheduled minor upgrade is excluded", exclusionScope: "NO_MINOR_UPGRADES",
			request: request{Predecessor: "old", AutoUpgrade: true, IsScheduled: true},
			offered: []string{running}, expectedOverride: running,
		},
		{
			name: "scheduled patch upgrade is allowed", exclusionScope: "NO_MINOR_UPGRADES",
			request: request{Predecessor: "old", AutoUpgrade: true, IsScheduled: true}, runningVersion: "1.34.1-gke.1",
		},
		{
			name: "unscheduled rotation ignores the exclusion", exclusionScope: "NO_UPGRADES",
			request:         request{Predecessor: "old", AutoUpgrade: true},
			expectedWarning: "exclusion sale lasts until 2027-01-16T00:00:00Z",
		},
		{
			name: "boot disk is too small for the version", offered: []string{"1.37.0-gke.1"},
			request: request{ConfiguredVersion: "1.37", DiskSizeGb: 12}, expectedError: "diskSizeGb",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			exclusions := map[string]container.TimeWindow{}
			if test.exclusionScope != "" {
				exclusions["sale"] = newExclusion(test.exclusionScope, -1, 1)
			}
			cluster := newClusterWithExclusions(exclusions)
			cluster.CurrentMasterVersion = controlPlane
			cluster.NodePools = []*container.NodePool{{Name: "old", Version: cmp.Or(test.runningVersion, running)}}
			test.request.Cluster, test.request.Now = cluster, now

			choice, err := gkepolicy.ChooseNodeVersion(test.request, func() ([]string, error) {
				if test.offered == nil {
					return nil, errLookup
				}
				return test.offered, nil
			})
			requireErrorMatches(t, test.expectedError, err)
			assert.Equal(t, test.expectedOverride, choice.Override)
			assertSingleWarning(t, test.expectedWarning, choice.Warnings)
		})
	}
}
