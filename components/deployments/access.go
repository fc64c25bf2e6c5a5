// Package deployments gives Pulumi Deployments keyless access to Google Cloud, for one stack. Use it in a separate
// stack, so that the runner cannot escalate its own permissions.
package deployments

import (
	"fmt"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/specs"
)

const (
	// Type is the component's type token.
	Type = "poolshift:deployments:Access"

	issuerURL  = "https://api.pulumi.com/oidc"
	providerID = "pulumi"
)

// AccessArgs are the inputs of an Access.
type AccessArgs struct {
	Spec
	// GoogleProject is the provider's project if unset.
	GoogleProject pulumi.StringInput
}

// Access is a workload identity pool that trusts one stack's deployments, and the service account that they use.
type Access struct {
	pulumi.ResourceState

	// ServiceAccount is the runner's email address.
	ServiceAccount pulumi.StringOutput
	// SettingsCommand configures the stack's deployments. Run it first.
	SettingsCommand pulumi.StringOutput
	// ScheduleCommand schedules the recurring update. It is not idempotent: each invocation adds a schedule.
	ScheduleCommand pulumi.StringOutput
}

// NewAccess registers an Access.
func NewAccess(ctx *pulumi.Context, name string, args *AccessArgs, opts ...pulumi.ResourceOption) (*Access, error) {
	args = specs.CopyArgs(args)
	label := fmt.Sprintf("deployments access %q", name)
	spec, err := args.normalize(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	a := &Access{}
	outputGate := specs.ValidateOutputs(ctx, label, &args.Spec, func(resolved *Spec) error {
		return resolved.Validate(ctx)
	})
	if err := ctx.RegisterComponentResource(Type, name, a, opts...); err != nil {
		return nil, err
	}
	project := outputGate.BlockOptional(args.GoogleProject)
	pool, err := iam.NewWorkloadIdentityPool(ctx, name, &iam.WorkloadIdentityPoolArgs{
		Project:                project,
		WorkloadIdentityPoolId: pulumi.String(gcpprovider.FormatStackScopedName(ctx, 30, "pulumi", name)),
		DisplayName:            pulumi.String("Pulumi Deployments"),
	}, pulumi.Parent(a), pulumi.IgnoreChanges([]string{"workloadIdentityPoolId"}))
	if err != nil {
		return nil, err
	}
	subjectPrefix := spec.applyToStack(stackRef.formatSubjectPrefix)
	provider, err := iam.NewWorkloadIdentityPoolProvider(ctx, name, &iam.WorkloadIdentityPoolProviderArgs{
		Project:                        project,
		WorkloadIdentityPoolId:         pool.WorkloadIdentityPoolId,
		WorkloadIdentityPoolProviderId: pulumi.String(providerID),
		AttributeMapping:               pulumi.StringMap{"google.subject": pulumi.String("assertion.sub")},
		AttributeCondition:             pulumi.Sprintf("assertion.sub.startsWith(%q)", subjectPrefix),
		Oidc: &iam.WorkloadIdentityPoolProviderOidcArgs{
			IssuerUri: pulumi.String(issuerURL), AllowedAudiences: pulumi.StringArray{spec.OrganizationInput},
		},
	}, pulumi.Parent(a))
	if err != nil {
		return nil, err
	}
	account, err := gcpprovider.NewAccount(ctx, a, name, "pulumi", project, spec.listRunnerRoles()...)
	if err != nil {
		return nil, err
	}
	grants := &grantRegistrar{
		ctx: ctx, name: name, parent: a, runner: account, dependencies: append(account.Grants, provider),
	}
	for _, operation := range operations {
		subject := spec.applyToStack(func(stack stackRef) string { return stack.formatSubject(operation) })
		member := pulumi.Sprintf("principal://iam.googleapis.com/%s/subject/%s", pool.Name, subject)
		if err := grants.grantRole(operation, account.Name, "roles/iam.workloadIdentityUser", member); err != nil {
			return nil, err
		}
	}
	if a.ServiceAccount, err = grants.grantActAs(spec.ServiceAccounts); err != nil {
		return nil, err
	}
	a.SettingsCommand = spec.formatSettingsCommand(pool, a.ServiceAccount)
	a.ScheduleCommand = spec.formatScheduleCommand()
	return a, ctx.RegisterResourceOutputs(a, pulumi.Map{"serviceAccount": a.ServiceAccount})
}
