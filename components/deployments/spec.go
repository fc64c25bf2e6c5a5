package deployments

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// Spec specifies the stack that Pulumi Deployments updates, in Go or in config.
type Spec struct {
	// The Pulumi organization; the current stack's if unset.
	Organization string `json:"organization"`
	// OrganizationInput supplies Organization as an output.
	OrganizationInput pulumi.StringInput
	// The Pulumi project; the current stack's if unset.
	Project string `json:"project"`
	// ProjectInput supplies Project as an output.
	ProjectInput pulumi.StringInput
	// The stack to update. It cannot be the current stack.
	Stack string `json:"stack" required:"true"`
	// StackInput supplies Stack as an output.
	StackInput pulumi.StringInput
	// The source, as `owner/name` in a version control integration, or as a git URL.
	Repository string `json:"repository" required:"true"`
	// RepositoryInput supplies Repository as an output.
	RepositoryInput pulumi.StringInput
	// The version control integration that hosts the repository. It is ignored for a git URL.
	VCSProvider string `json:"vcsProvider" default:"github" enum:"github,gitlab,azure_devops,bitbucket"`
	// The branch to deploy.
	Branch string `json:"branch" default:"main"`
	// BranchInput supplies Branch as an output.
	BranchInput pulumi.StringInput
	// The directory that contains Pulumi.yaml; the repository's root if unset.
	Folder string `json:"folder"`
	// When `pulumi up` runs, in UTC. Each update rotates only what is due, so one job covers all rotation schedules.
	Cron string `json:"cron" default:"5 * * * *"`
	// The kinds of resource that the stack manages, which determine the runner's roles.
	Manages []string `json:"manages" default:"pools" enum:"pools,vms"`
	// The service accounts that the runner may attach to nodes and VMs, such as the stack's output
	// `nodeServiceAccount`.
	ServiceAccounts pulumi.StringArrayInput `json:"serviceAccounts" limit:"100"`
}

var (
	pulumiNamePattern = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	repositoryPattern = regexp.MustCompile(`^[\w.-]+(/[\w. -]+)+$`)
	gitURLPattern     = regexp.MustCompile(`^(https://[^\s@]+|ssh://\S+|[\w.-]+@[\w.-]+:\S+)$`)
	branchPattern     = regexp.MustCompile(`^[^\s~^:?*\[\\]+$`)
)

// maxSubjectLength is Google's limit on google.subject, in bytes.
const maxSubjectLength = 127

var operations = []string{"preview", "update", "refresh", "destroy"}

// Validate returns all validation errors in the spec. Defaults come from the stack of ctx.
func (s Spec) Validate(ctx *pulumi.Context) error {
	_, err := s.normalize(ctx)
	return err
}

func (s Spec) normalize(ctx *pulumi.Context) (Spec, error) {
	s, problems := specs.Normalize(s)
	// A self-managed backend reports this placeholder.
	if s.OrganizationInput == nil && ctx.Organization() == "organization" {
		problems.Addf("organization", "required, because the current stack is not in Pulumi Cloud")
	}
	setDefaultName(&s.Organization, &s.OrganizationInput, ctx.Organization())
	setDefaultName(&s.Project, &s.ProjectInput, ctx.Project())
	const nameFormat = "a Pulumi name: letters, digits, hyphens, underscores and dots"
	problems.CheckPattern("organization", s.Organization, pulumiNamePattern, nameFormat)
	problems.CheckPattern("project", s.Project, pulumiNamePattern, nameFormat)
	problems.CheckPattern("stack", s.Stack, pulumiNamePattern, nameFormat)
	if s.Project == ctx.Project() && s.Stack == ctx.Stack() {
		problems.Addf("stack", "is this stack, so the runner could change its own permissions; "+
			"configure deployments in a separate stack")
	}
	if length := len(stackRef{s.Organization, s.Project, s.Stack}.formatSubject("preview")); length > maxSubjectLength {
		problems.Addf("stack", "the organization, project and stack names are %d characters too long for "+
			"Google's limit on an OIDC subject; use shorter names", validate.MarkPublic(length-maxSubjectLength))
	}
	if s.Repository != "" && !gitURLPattern.MatchString(s.Repository) && !repositoryPattern.MatchString(s.Repository) {
		problems.Addf("repository", "is neither owner/name nor a git URL without credentials")
	}
	problems.CheckPattern("branch", s.Branch, branchPattern, "a branch name")
	if _, err := generation.ParseSchedule(s.Cron, ""); len(strings.Fields(s.Cron)) != 5 || err != nil {
		problems.Addf("cron", "%.80q is not five cron fields, such as \"5 * * * *\"", s.Cron)
	}
	for i, account := range specs.ConstantStringList(s.ServiceAccounts) {
		problems.CheckEmail(validate.JoinIndex("serviceAccounts", i), account)
	}
	_, isOutput := s.ServiceAccounts.(pulumi.Output)
	if s.isManaged(ManagesPools) && !isOutput && len(specs.ConstantStringList(s.ServiceAccounts)) == 0 {
		problems.Addf("serviceAccounts", "required for pools: list the stack's output nodeServiceAccount")
	}
	return s, problems.Err()
}

func (s Spec) isManaged(kind string) bool { return slices.Contains(s.Manages, kind) }

// setDefaultName sets name and input to defaultName if input is nil or resolves to an empty string.
func setDefaultName(name *string, input *pulumi.StringInput, defaultName string) {
	if *input == nil {
		*name, *input = defaultName, pulumi.String(defaultName)
		return
	}
	*input = specs.ConvertInput[pulumi.StringOutput](*input, func(name string) string { return cmp.Or(name, defaultName) })
}

// stackRef identifies the stack that Pulumi Deployments updates.
type stackRef struct{ organization, project, name string }

// applyToStack calls format once the stack's organization, project and name have resolved. s must be normalized.
func (s Spec) applyToStack(format func(stackRef) string) pulumi.StringOutput {
	return pulumi.All(s.OrganizationInput, s.ProjectInput, s.StackInput).ApplyT(func(all []any) string {
		return format(stackRef{all[0].(string), all[1].(string), all[2].(string)})
	}).(pulumi.StringOutput)
}

// formatSubjectPrefix returns the OIDC subject prefix that is unique to the tokens that Pulumi issues for the stack.
func (s stackRef) formatSubjectPrefix() string {
	return "pulumi:deploy:org:" + s.organization + ":project:" + s.project + ":stack:" + s.name + ":operation:"
}

func (s stackRef) formatSubject(operation string) string {
	return s.formatSubjectPrefix() + operation + ":scope:write"
}

// listRunnerRoles returns the project roles needed to rotate, to edit pools, VMs and cluster settings, and to refresh.
// None of them can grant a role. A change to the network, to enabled APIs or to IAM requires a manual `pulumi up`.
func (s Spec) listRunnerRoles() []string {
	roles := []string{
		"roles/browser", // Reads the project and its IAM policy.
		"roles/compute.viewer",
		"roles/iam.serviceAccountViewer",
		"roles/serviceusage.serviceUsageViewer",
	}
	if s.isManaged(ManagesPools) {
		roles = append(roles, "roles/container.clusterAdmin", "roles/container.developer")
	}
	if s.isManaged(ManagesVMs) {
		roles = append(roles, "roles/compute.instanceAdmin.v1")
	}
	return roles
}
