package deployments_test

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/deployments"
	"github.com/poolshift/poolshift/components/mocks"
)

func ExampleNewAccess() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		access, err := deployments.NewAccess(ctx, "prod", &deployments.AccessArgs{
			Organization: "acme", Project: "infra", Stack: "prod", Repository: "acme/infra",
			ServiceAccounts: pulumi.ToStringArray([]string{"nodes@acme.iam.gserviceaccount.com"}),
		})
		if err != nil {
			return err
		}
		ctx.Export("schedule", access.ScheduleCommand)
		return nil
	})
	fmt.Println(result.Outputs["schedule"], err)
	for _, grant := range result.OfType("gcp:projects/iAMMember:IAMMember") {
		fmt.Println(grant.Input("role"))
	}
	// Output:
	// pulumi stack schedule new --stack=acme/infra/prod --kind=raw --operation=update '--cron=5 * * * *' --yes <nil>
	// roles/browser
	// roles/compute.viewer
	// roles/container.clusterAdmin
	// roles/container.developer
	// roles/iam.serviceAccountViewer
	// roles/serviceusage.serviceUsageViewer
}
