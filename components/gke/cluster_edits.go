package gke

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// validateEdit compares the options with the stored state. It rejects an edit that would delete a resource that is
// still in use, and logs the side effects of other edits.
func (r *clusterRegistration) validateEdit(project pulumi.StringInput) error {
	// A stack that rejects the edit fails project. Its error takes precedence, because it also covers the network.
	if _, err := outputs.Await[string](r.ctx, project); err != nil {
		return err
	}
	edit, err := r.describeEdit()
	if err != nil {
		return err
	}
	warnings, err := gkepolicy.CheckClusterEdit(edit)
	logWarnings(r.ctx, r.cluster, warnings)
	if err != nil {
		return fmt.Errorf("cluster %q: %w", r.name, err)
	}
	return nil
}

// describeEdit translates the options and the stored state for package gkepolicy. It may await outputs.
func (r *clusterRegistration) describeEdit() (gkepolicy.ClusterEdit, error) {
	edit := gkepolicy.ClusterEdit{
		Existing:         r.spec.Existing,
		HasCustomAccount: r.spec.NodeServiceAccount != nil,
		RegistryAccess:   *r.spec.RegistryAccess,
		RegistryProjects: r.spec.RegistryProjects,
		HadDNSEndpoint:   r.stored.access != nil && r.stored.access.DNSHost != "",
		DNSEndpoint:      *r.spec.DNSEndpoint,
	}
	formatMoveInstructions := func(typeToken string) string {
		return priorstate.FormatStateMoveCommands(r.ctx, r.prior.ListByType(typeToken)...)
	}
	if r.stored.hasResource() {
		edit.StoredCluster = &gkepolicy.StoredCluster{
			Name: r.stored.outputs.Name, MoveInstructions: formatMoveInstructions(typetokens.Cluster),
		}
	}
	if r.stored.account == nil {
		return edit, nil
	}
	edit.StoredAccount = new(*r.stored.account)
	edit.StoredAccount.MoveInstructions = formatMoveInstructions(NodeAccountType)
	if !edit.DeletesAccount() {
		return edit, nil
	}
	await := &outputs.Awaiter{Context: r.ctx}
	edit.ClusterAccount, edit.PoolAccounts = await.Get[string](r.spec.NodeServiceAccount), map[string]string{}
	for key, pool := range r.args.Pools {
		edit.PoolAccounts[key] = await.Get[string](pool.ServiceAccount)
	}
	return edit, await.Err
}
