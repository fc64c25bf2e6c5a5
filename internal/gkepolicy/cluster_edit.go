package gkepolicy

import (
	"maps"
	"slices"

	"github.com/poolshift/poolshift/internal/validate"
)

// ClusterEdit compares a cluster's options with what the previous update stored.
type ClusterEdit struct {
	// Existing is the cluster's existing option.
	Existing bool
	// StoredCluster is the cluster that the stack has created, or nil.
	StoredCluster *StoredCluster
	// StoredAccount is the node service account that the stack has created, or nil.
	StoredAccount *StoredAccount

	// HasCustomAccount is true if nodeServiceAccount is set, which deletes StoredAccount.
	HasCustomAccount bool
	// ClusterAccount is the value of nodeServiceAccount, and PoolAccounts holds each pool's serviceAccount by key.
	// They are read only if DeletesAccount returns true.
	ClusterAccount string
	PoolAccounts   map[string]string

	// RegistryAccess and RegistryProjects are the options of those names.
	RegistryAccess   bool
	RegistryProjects []string

	// HadDNSEndpoint is true if the DNS endpoint was enabled after the previous update. DNSEndpoint is the option.
	HadDNSEndpoint, DNSEndpoint bool
}

// StoredCluster is a cluster in Pulumi's state.
type StoredCluster struct {
	Name string
	// MoveInstructions explain how to remove it from the stack without deleting it.
	MoveInstructions string
}

// StoredAccount is a node service account in Pulumi's state.
type StoredAccount struct {
	// Email is empty if the creation of the account failed.
	Email string
	// Project is the account's own project.
	Project string
	// RegistryGrants holds the project of each stored grant of the Artifact Registry reader role.
	RegistryGrants []string
	// MoveInstructions explain how to remove it from the stack without deleting it.
	MoveInstructions string
}

// CheckClusterEdit rejects an edit that would delete a resource that is still in use, and returns warnings about the
// side effects of other edits. It may return both warnings and an error.
func CheckClusterEdit(edit ClusterEdit) (warnings []string, err error) {
	if edit.revokesRegistryAccess() {
		warnings = append(warnings, "registryAccess: new nodes cannot pull images from the project's Artifact "+
			"Registry, so pods that use them cannot start, unless the node account is granted access separately")
	}
	var problems validate.Problems
	if edit.Existing && edit.StoredCluster != nil {
		problems.Addf("cluster.existing", "this stack created the cluster %s, and this edit would delete it. To "+
			"transfer it to another owner, first %s", edit.StoredCluster.Name, edit.StoredCluster.MoveInstructions)
	}
	if edit.DeletesAccount() {
		edit.checkAccountIsUnused(&problems)
	}
	if err := problems.Err(); err != nil {
		return warnings, err
	}
	if edit.DeletesAccount() {
		warnings = append(warnings, "nodeServiceAccount: "+edit.StoredAccount.Email+" is deleted once the pools that "+
			"use it have rotated; roles granted to it outside this stack are not copied to the new account")
	}
	if edit.HadDNSEndpoint && !edit.DNSEndpoint && !edit.Existing {
		warnings = append(warnings, "dnsEndpoint: the DNS endpoint will be disabled, and the kubeconfig changes to "+
			"the IP endpoint. After that, even within this update, pools can be rotated only from an authorized "+
			"network or from inside the VPC")
	}
	return warnings, nil
}

// DeletesAccount reports whether the edit deletes the node service account that the stack has created.
func (e ClusterEdit) DeletesAccount() bool {
	return e.HasCustomAccount && e.StoredAccount != nil && e.StoredAccount.Email != ""
}

// revokesRegistryAccess reports whether the edit keeps the account and deletes a registry grant in its own project.
func (e ClusterEdit) revokesRegistryAccess() bool {
	if e.StoredAccount == nil || e.HasCustomAccount || e.RegistryAccess {
		return false
	}
	project, deletedCount := e.StoredAccount.Project, 0
	for _, grantProject := range e.StoredAccount.RegistryGrants {
		if grantProject == project {
			deletedCount++
		}
	}
	// registryProjects may list the account's own project, which is a separate grant and is kept.
	if slices.Contains(e.RegistryProjects, project) {
		deletedCount--
	}
	return deletedCount > 0
}

// checkAccountIsUnused adds a problem for each option that refers to the stored account.
func (e ClusterEdit) checkAccountIsUnused(problems *validate.Problems) {
	checkOption := func(path, email string) {
		if email == e.StoredAccount.Email {
			problems.Addf(path, "%s is the account that this stack created, and setting cluster.nodeServiceAccount "+
				"would delete it while nodes use it. Unset that option; or, to manage the account yourself, first %s",
				email, e.StoredAccount.MoveInstructions)
		}
	}
	checkOption("cluster.nodeServiceAccount", e.ClusterAccount)
	for _, key := range slices.Sorted(maps.Keys(e.PoolAccounts)) {
		checkOption(validate.JoinPath("pools", key)+".serviceAccount", e.PoolAccounts[key])
	}
}
