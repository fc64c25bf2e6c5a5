package gkepolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestCheckClusterCreate(t *testing.T) {
	const (
		marker        = gkepolicy.OwnershipMarkerPrefix + "id-1"
		network       = "projects/acme/global/networks/vpc"
		nameConflict  = "name: cluster prod in europe-west1 already exists"
		rangeConflict = "controlPlaneRange: overlaps the range of cluster other"
	)
	type create = gkepolicy.ClusterCreate
	for _, test := range []struct {
		name string
		// edit changes a create, and the orphan that its previous attempt has left.
		edit           func(*create, *container.Cluster)
		expectedOrphan bool
		expectedError  string
	}{
		{name: "own orphan", edit: func(*create, *container.Cluster) {}, expectedOrphan: true},
		{
			name: "orphan of a replacement", expectedOrphan: true,
			edit: func(desired *create, _ *container.Cluster) { desired.PreviousCACertificate = new("older") },
		},
		{
			name: "cluster was in use", expectedError: nameConflict,
			edit: func(desired *create, _ *container.Cluster) { desired.PreviousCACertificate = new("certificate") },
		},
		{
			name: "another stack's marker", expectedError: nameConflict,
			edit: func(desired *create, _ *container.Cluster) { desired.Description += "0" },
		},
		{
			name: "same custom description", expectedError: nameConflict,
			edit: func(desired *create, existing *container.Cluster) {
				desired.Description, existing.Description = "production", "production"
			},
		},
		{
			name: "cluster has a pool", expectedError: nameConflict,
			edit: func(_ *create, existing *container.Cluster) {
				existing.NodePools = append(existing.NodePools, &container.NodePool{Name: "web"})
			},
		},
		{
			name: "same range, network by name", expectedError: rangeConflict,
			edit: func(_ *create, existing *container.Cluster) { existing.Name = "other" },
		},
		{
			name: "same range, network by URL", expectedError: rangeConflict,
			edit: func(desired *create, existing *container.Cluster) {
				desired.Network, existing.Name = "https://www.googleapis.com/compute/v1/"+network, "other"
			},
		},
		{
			name: "same range in another network",
			edit: func(desired *create, existing *container.Cluster) {
				desired.Network, existing.Name = "staging", "other"
			},
		},
		{
			name: "same name in another location, with another range",
			edit: func(desired *create, _ *container.Cluster) {
				desired.Location, desired.ControlPlaneRange = "us-east1", "172.16.0.16/28"
			},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			desired := create{
				Name: "prod", Location: "europe-west1", Description: marker,
				Network: "vpc", ControlPlaneRange: "172.16.0.0/28",
			}
			existing := &container.Cluster{
				Name: "prod", Location: "europe-west1", Description: marker,
				NetworkConfig:        &container.NetworkConfig{Network: network},
				PrivateClusterConfig: &container.PrivateClusterConfig{MasterIpv4CidrBlock: "172.16.0.0/28"},
				MasterAuth:           &container.MasterAuth{ClusterCaCertificate: "certificate"},
				NodePools:            []*container.NodePool{{Name: "default-pool"}},
			}
			test.edit(&desired, existing)
			orphan, err := gkepolicy.CheckClusterCreate(desired, []*container.Cluster{{Name: "public"}, existing})
			requireErrorMatches(t, test.expectedError, err)
			if test.expectedOrphan {
				assert.Same(t, existing, orphan)
			} else {
				assert.Nil(t, orphan)
			}
		})
	}
}
