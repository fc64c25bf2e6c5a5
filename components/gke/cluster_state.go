package gke

import (
	"errors"
	"slices"

	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// iamMemberType is the type token of the provider's projects.IAMMember.
const iamMemberType = "gcp:projects/iAMMember:IAMMember"

// storedCluster is what the previous update stored under a Cluster. It is the zero value for a new Cluster, and in a
// destroy or a refresh.
type storedCluster struct {
	// resource is the provider's cluster resource. Its URN is empty if there is none.
	resource priorstate.Resource
	inputs   clusterInputs
	outputs  clusterOutputs
	// access is nil if the guard's Stash is not in state.
	access *clusterAccess
	// account is nil if the Cluster has no NodeAccount.
	account *gkepolicy.StoredAccount
}

func (s *storedCluster) hasResource() bool { return s.resource.URN != "" }

// accountOutputs are the stored outputs of the provider's service account that Poolshift reads.
type accountOutputs struct {
	Email   string `json:"email"`
	Project string `json:"project"`
}

// grantInputs are the stored inputs of the provider's IAM member that Poolshift reads.
type grantInputs struct {
	Role    string `json:"role"`
	Project string `json:"project"`
}

// decodeStoredCluster decodes prior, the state of a Cluster that is already registered.
func decodeStoredCluster(prior *priorstate.ComponentState) (storedCluster, error) {
	stored := storedCluster{resource: prior.FindFirstByType(typetokens.Cluster)}
	var inputsErr, outputsErr, accessErr, accountErr error
	stored.inputs, inputsErr = stored.resource.DecodeInputs[clusterInputs]()
	stored.outputs, outputsErr = stored.resource.DecodeOutputs[clusterOutputs]()
	stored.access, accessErr = prior.DecodeStash[clusterAccess](accessKind)
	stored.account, accountErr = decodeStoredAccount(prior)
	return stored, errors.Join(inputsErr, outputsErr, accessErr, accountErr)
}

// decodeStoredAccount returns nil if prior has no NodeAccount. It leaves MoveInstructions empty.
func decodeStoredAccount(prior *priorstate.ComponentState) (*gkepolicy.StoredAccount, error) {
	components := prior.ListByType(NodeAccountType)
	if len(components) == 0 {
		return nil, nil
	}
	account := &gkepolicy.StoredAccount{}
	for _, child := range prior.Resources() {
		if !slices.ContainsFunc(components, func(parent priorstate.Resource) bool { return parent.URN == child.Parent }) {
			continue
		}
		switch child.Type {
		case typetokens.ServiceAccount:
			decoded, err := child.DecodeOutputs[accountOutputs]()
			if err != nil {
				return nil, err
			}
			account.Email, account.Project = decoded.Email, decoded.Project
		case iamMemberType:
			grant, err := child.DecodeInputs[grantInputs]()
			if err != nil {
				return nil, err
			}
			if grant.Role == registryReaderRole {
				account.RegistryGrants = append(account.RegistryGrants, grant.Project)
			}
		}
	}
	return account, nil
}
