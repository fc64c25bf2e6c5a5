package deployments

import (
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func (s stackRef) formatStackFlag() string {
	return "--stack=" + s.organization + "/" + s.project + "/" + s.name
}

func (s Spec) formatSettingsCommand(pool *iam.WorkloadIdentityPool, account pulumi.StringOutput) pulumi.StringOutput {
	values := pulumi.StringMap{
		"stack": s.applyToStack(stackRef.formatStackFlag), "repository": s.RepositoryInput, "branch": s.BranchInput,
		"poolName": pool.Name, "poolID": pool.WorkloadIdentityPoolId, "account": account,
	}
	return values.ToStringMapOutput().ApplyT(func(value map[string]string) string {
		arguments := []string{"pulumi", "deployment", "settings", "edit", value["stack"]}
		isGitURL := gitURLPattern.MatchString(value["repository"])
		if isGitURL {
			arguments = append(arguments, "--git-url="+value["repository"])
		} else {
			arguments = append(arguments, "--vcs-provider="+s.VCSProvider, "--repo="+value["repository"])
		}
		arguments = append(arguments, "--branch="+value["branch"])
		if s.Folder != "" {
			arguments = append(arguments, "--folder="+s.Folder)
		}
		// The pool's name starts with the project's number.
		projectNumber, _, _ := strings.Cut(strings.TrimPrefix(value["poolName"], "projects/"), "/")
		authFlag := ""
		if isGitURL && !strings.HasPrefix(value["repository"], "https://") {
			// The key must not be stored in state. The shell expands DEPLOY_KEY, and fails if it is unset.
			authFlag = ` --git-auth-ssh-private-key-path=` +
				`"${DEPLOY_KEY:?set it to the path of a private key that can read the repository}"`
		}
		return shellescape.QuoteCommand(append(arguments,
			"--cache", "--skip-intermediate-deployments",
			// Delete hooks need the program to run, including in a destroy.
			"--env=PULUMI_RUN_PROGRAM=true",
			"--oidc-gcp-project-number="+projectNumber, "--oidc-gcp-workload-pool-id="+value["poolID"],
			"--oidc-gcp-provider-id="+providerID, "--oidc-gcp-service-account="+value["account"],
			"--oidc-gcp-token-lifetime=1h",
		)) + authFlag
	}).(pulumi.StringOutput)
}

func (s Spec) formatScheduleCommand() pulumi.StringOutput {
	return s.applyToStack(func(stack stackRef) string {
		return shellescape.QuoteCommand([]string{
			"pulumi", "stack", "schedule", "new", stack.formatStackFlag(),
			"--kind=raw", "--operation=update", "--cron=" + s.Cron, "--yes",
		})
	})
}
