package gkepolicy_test

import (
	"testing"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/addons"
	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestCheckClusterUpdate(t *testing.T) {
	type settings = gkepolicy.ClusterSettings
	newSubsettingCluster := func(version string) container.Cluster {
		return container.Cluster{
			CurrentMasterVersion: version, NetworkConfig: &container.NetworkConfig{EnableL4ilbSubsetting: true},
		}
	}
	disableLoadBalancing := settings{HTTPLoadBalancing: new(false)}
	for _, test := range []struct {
		name         string
		cluster      container.Cluster
		createFailed bool
		sent         settings
		// dependents is nil if the lookup fails.
		dependents    []string
		expectedError string
	}{
		{
			name: "create has failed", createFailed: true,
			cluster:       container.Cluster{Name: "prod", Status: "ERROR", StatusMessage: "out of quota"},
			expectedError: "cluster prod has status ERROR after a failed create (out of quota)",
		},
		{name: "error after a successful create", cluster: container.Cluster{Status: "ERROR"}},
		{name: "running after a failed create", cluster: container.Cluster{Status: "RUNNING"}, createFailed: true},
		{name: "nodes would be recreated", sent: settings{DNSCache: new(true)}, expectedError: "addons.dnsCache"},
		{name: "add-on remains enabled", sent: settings{HTTPLoadBalancing: new(true)}},
		{name: "add-on is already disabled", sent: settings{FilestoreCSI: new(false)}},
		{name: "add-on is unused", sent: disableLoadBalancing, dependents: []string{}},
		{
			name: "add-on is in use", sent: disableLoadBalancing, dependents: []string{"a", "b", "c", "d", "e", "f", "g"},
			expectedError: "addons.httpLoadBalancing: cannot be disabled: it is still used by a, b, c, d, e and 2 more",
		},
		{name: "lookup fails", sent: disableLoadBalancing, expectedError: errLookup.Error()},
		{
			name: "subsetting before 1.36", cluster: newSubsettingCluster("1.35.9-gke.1"),
			sent: disableLoadBalancing, dependents: []string{}, expectedError: "before GKE 1.36",
		},
		{
			name: "subsetting from 1.36", cluster: newSubsettingCluster("1.36.0-gke.1"),
			sent: disableLoadBalancing, dependents: []string{},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			update := gkepolicy.ClusterUpdate{Cluster: &test.cluster, CreateFailed: test.createFailed, Sent: test.sent}
			err := gkepolicy.CheckClusterUpdate(update, func(addons.Addon) ([]string, error) {
				if test.dependents == nil {
					return nil, errLookup
				}
				return test.dependents, nil
			})
			requireErrorMatches(t, test.expectedError, err)
		})
	}
}
