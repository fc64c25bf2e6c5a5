package deployments

import (
	"cmp"
	"strconv"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/serviceaccount"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

// grantRegistrar registers IAM role grants on service accounts.
type grantRegistrar struct {
	ctx    *pulumi.Context
	name   string
	parent pulumi.Resource
	runner gcpprovider.Account
	// dependencies are the resources that the output with the runner's email address waits for.
	dependencies []pulumi.Resource
}

// grantRole grants role to member on the service account target. suffix ends the grant's logical name.
func (g *grantRegistrar) grantRole(suffix string, target pulumi.StringInput, role string,
	member pulumi.StringInput,
) error {
	grant, err := serviceaccount.NewIAMMember(g.ctx, g.name+"-"+suffix, &serviceaccount.IAMMemberArgs{
		ServiceAccountId: target, Role: pulumi.String(role), Member: member,
	}, pulumi.Parent(g.parent))
	g.dependencies = append(g.dependencies, grant)
	return err
}

// grantActAs lets the runner act as each of accounts. It returns the runner's email address, as an output that
// depends on all of the runner's grants.
func (g *grantRegistrar) grantActAs(accounts pulumi.StringArrayInput) (pulumi.StringOutput, error) {
	list, isOutput := accounts.(pulumi.Output)
	if !isOutput {
		emails, _ := accounts.(pulumi.StringArray)
		return g.registerActAsGrants(specs.ConstantStringList(accounts), emails)
	}
	registerGrants := func(names []string) (pulumi.Input, error) {
		emails := make(pulumi.StringArray, len(names))
		for i := range emails {
			emails[i] = accounts.ToStringArrayOutput().Index(pulumi.Int(i))
		}
		return g.registerActAsGrants(names, emails)
	}
	runnerEmail := specs.RegisterListItems(g.ctx, g.parent, "serviceAccounts", list, registerGrants)
	return outputs.ConvertOutput[string, pulumi.StringOutput](runnerEmail), nil
}

// registerActAsGrants registers a grant for each of emails. Its logical name ends in names[i], or in the index i if
// names[i] is empty because that element is an output.
func (g *grantRegistrar) registerActAsGrants(names []string, emails pulumi.StringArray) (pulumi.StringOutput, error) {
	for i, email := range emails {
		// The role is granted per account: on the project, it would let the runner act as any account in it.
		target := pulumi.Sprintf("projects/%s/serviceAccounts/%s", g.runner.Project, email)
		suffix := "acts-as-" + cmp.Or(names[i], strconv.Itoa(i))
		if err := g.grantRole(suffix, target, "roles/iam.serviceAccountUser", g.runner.Member); err != nil {
			return pulumi.StringOutput{}, err
		}
	}
	return outputs.WithDependencies(g.runner.Email, g.dependencies...), nil
}
