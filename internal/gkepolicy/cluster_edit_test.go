package gkepolicy_test

import (
	"testing"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestCheckClusterEdit(t *testing.T) {
	const email, otherEmail = "nodes@acme.iam.gserviceaccount.com", "other@acme.iam.gserviceaccount.com"
	type edit = gkepolicy.ClusterEdit
	cluster := &gkepolicy.StoredCluster{Name: "prod", MoveInstructions: "move it"}
	newAccount := func(registryGrants ...string) *gkepolicy.StoredAccount {
		return &gkepolicy.StoredAccount{Email: email, Project: "acme", RegistryGrants: registryGrants}
	}
	for _, test := range []struct {
		name                           string
		edit                           edit
		expectedWarning, expectedError string
	}{
		{name: "no change", edit: edit{
			StoredCluster: cluster, StoredAccount: newAccount("acme"), RegistryAccess: true,
			HadDNSEndpoint: true, DNSEndpoint: true,
		}},
		{name: "cluster remains attached", edit: edit{Existing: true, HadDNSEndpoint: true}},
		{
			name: "managed cluster becomes existing", edit: edit{Existing: true, StoredCluster: cluster},
			expectedError: "cluster.existing: this stack created the cluster prod",
		},
		{
			name:            "account is replaced",
			edit:            edit{StoredAccount: newAccount("acme"), HasCustomAccount: true, ClusterAccount: otherEmail},
			expectedWarning: "nodeServiceAccount: " + email + " is deleted",
		},
		{
			name:          "cluster uses the deleted account",
			edit:          edit{StoredAccount: newAccount(), HasCustomAccount: true, ClusterAccount: email},
			expectedError: "cluster.nodeServiceAccount: " + email,
		},
		{
			name: "pool uses the deleted account",
			edit: edit{
				StoredAccount: newAccount(), HasCustomAccount: true, ClusterAccount: otherEmail,
				PoolAccounts: map[string]string{"db": "", "web": email},
			},
			expectedError: "pools.web.serviceAccount: " + email,
		},
		{
			name: "account was never created",
			edit: edit{StoredAccount: &gkepolicy.StoredAccount{}, HasCustomAccount: true},
		},
		{
			name: "registry access is revoked", edit: edit{StoredAccount: newAccount("acme")},
			expectedWarning: "registryAccess",
		},
		{name: "grant in another project", edit: edit{StoredAccount: newAccount("images")}},
		{
			name: "own project is in registryProjects",
			edit: edit{StoredAccount: newAccount("acme"), RegistryProjects: []string{"acme"}},
		},
		{name: "DNS endpoint is disabled", edit: edit{HadDNSEndpoint: true}, expectedWarning: "dnsEndpoint"},
	} {
		t.Run(test.name, func(t *testing.T) {
			warnings, err := gkepolicy.CheckClusterEdit(test.edit)
			requireErrorMatches(t, test.expectedError, err)
			assertSingleWarning(t, test.expectedWarning, warnings)
		})
	}
}
