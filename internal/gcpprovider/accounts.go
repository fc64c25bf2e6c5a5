package gcpprovider

import (
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/projects"
	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/serviceaccount"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const maxAccountIDLength = 30

// Account is a service account and its project-level IAM roles.
type Account struct {
	// Email, Member, Name and Project are the outputs of the service account resource.
	Email, Member, Name, Project pulumi.StringOutput
	// Grants are the IAM member resources. An output that needs the roles must depend on them.
	Grants []pulumi.Resource
}

// NewAccount registers a service account under parent, with roles on its own project. Its ID starts with purpose.
func NewAccount(
	ctx *pulumi.Context, parent pulumi.Resource, name, purpose string, project pulumi.StringPtrInput, roles ...string,
) (Account, error) {
	registered, err := serviceaccount.NewAccount(ctx, name, &serviceaccount.AccountArgs{
		Project:     project,
		AccountId:   pulumi.String(FormatStackScopedName(ctx, maxAccountIDLength, purpose, name)),
		DisplayName: pulumi.String("Poolshift: " + purpose),
		// IAM may still return 404 for a new account, which the provider then removes from the state. With this option
		// the next update adopts the account.
		CreateIgnoreAlreadyExists: pulumi.Bool(true),
	}, pulumi.Parent(parent), pulumi.IgnoreChanges([]string{"accountId", "createIgnoreAlreadyExists"}))
	if err != nil {
		return Account{}, err
	}
	account := Account{
		Email: registered.Email, Member: registered.Member, Name: registered.Name, Project: registered.Project,
	}
	err = account.GrantRoles(ctx, parent, name, "", account.Project, roles...)
	return account, err
}

// GrantRoles grants roles on project to the account. The logical name of each grant is <name>-<role><suffix>.
func (a *Account) GrantRoles(
	ctx *pulumi.Context, parent pulumi.Resource, name, suffix string, project pulumi.StringInput, roles ...string,
) error {
	for _, role := range roles {
		grantName := name + "-" + strings.TrimPrefix(role, "roles/") + suffix
		grant, err := projects.NewIAMMember(ctx, grantName, &projects.IAMMemberArgs{
			Project: project, Role: pulumi.String(role), Member: a.Member,
		}, pulumi.Parent(parent))
		if err != nil {
			return err
		}
		a.Grants = append(a.Grants, grant)
	}
	return nil
}
