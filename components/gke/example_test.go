package gke_test

import (
	"fmt"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
)

func ExampleNewCluster() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := gke.NewCluster(ctx, "main", &gke.ClusterArgs{
			Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"),
			Network: gke.ClusterNetwork{Network: pulumi.String("vpc"), Subnetwork: pulumi.String("nodes")},
			Pools:   map[string]gke.PoolSpec{"web": {MachineType: pulumi.String("e2-standard-4")}},
		})
		return err
	})
	cluster := result.OfType(mocks.Cluster)[0]
	fmt.Println(cluster.Input("privateClusterConfig.enablePrivateNodes"), cluster.Options.GetProtect(), err)
	// Output: true true <nil>
}

// Extra sets a provider field that has no option. Like the options that rotate, it is part of the hash.
func ExampleNewNodePool() {
	program := func(loggingVariant string) pulumi.RunFunc {
		return func(ctx *pulumi.Context) error {
			_, err := gke.NewNodePool(ctx, "web", &gke.NodePoolArgs{
				Cluster:        gke.ClusterRef{Name: pulumi.String("prod"), Location: pulumi.String("europe-west1")},
				MachineType:    pulumi.String("e2-standard-4"),
				ServiceAccount: pulumi.String("nodes@acme.iam.gserviceaccount.com"),
				Extra: &container.NodePoolArgs{
					NodeConfig: &container.NodePoolNodeConfigArgs{LoggingVariant: pulumi.String(loggingVariant)},
				},
			})
			return err
		}
	}
	var stack mocks.Stack
	for _, variant := range []string{"DEFAULT", "DEFAULT", "MAX_THROUGHPUT"} {
		result, err := stack.Up(program(variant))
		fmt.Println(result.OfType(mocks.NodePool)[0].Input("nodeConfig.loggingVariant"), result.Rotated, err)
	}
	// Output:
	// DEFAULT [] <nil>
	// DEFAULT [] <nil>
	// MAX_THROUGHPUT [web] <nil>
}

func ExampleNewNodeAccount() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := gke.NewNodeAccount(ctx, "nodes", nil)
		return err
	})
	for _, grant := range result.OfType("gcp:projects/iAMMember:IAMMember") {
		fmt.Println(grant.Input("role"), err)
	}
	// Output: roles/container.defaultNodeServiceAccount <nil>
}

// A field that ends in Input sets the plain field of the same name from another resource's output.
func ExampleNewNodePool_outputs() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		team := pulumi.String("search").ToStringOutput() // Any resource's output.
		_, err := gke.NewNodePool(ctx, "web", &gke.NodePoolArgs{
			Cluster:        gke.ClusterRef{Name: pulumi.String("prod"), Location: pulumi.String("europe-west1")},
			MachineType:    pulumi.String("e2-standard-4"),
			ServiceAccount: pulumi.Sprintf("%s@acme.iam.gserviceaccount.com", team),
			DiskType:       gke.DiskSSD,
			TaintsInput: team.ApplyT(func(name string) []gke.Taint {
				return []gke.Taint{{Key: "team", Value: name, Effect: gke.NoSchedule}}
			}),
		})
		return err
	})
	fmt.Println(result.OfType(mocks.NodePool)[0].Input("nodeConfig.taints"), err)
	// Output: [map[effect:NO_SCHEDULE key:team value:search]] <nil>
}
