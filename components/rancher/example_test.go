package rancher_test

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/rancher"
)

func ExampleNewCluster() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := rancher.NewCluster(ctx, "main", &rancher.ClusterArgs{
			Members: []rancher.Member{{Role: "cluster-owner", Group: "okta_group://sre"}},
			GKE: gke.ClusterArgs{
				ClusterSpec: gke.ClusterSpec{
					Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"), Existing: true,
				},
				Pools: map[string]gke.PoolSpec{"web": {MachineType: pulumi.String("e2-standard-4")}},
			},
		})
		return err
	})
	registration := result.OfType("rancher2:index/cluster:Cluster")[0]
	fmt.Println(registration.Input(""), registration.Options.GetVersion(), err)
	// Output: map[name:prod] 11.1.0 <nil>
}
