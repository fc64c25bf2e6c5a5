package mocks_test

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
)

// Result.Rotated shows whether a change to the program rotates a pool.
func ExampleStack() {
	program := func(machineType string, nodeCount int) pulumi.RunFunc {
		return func(ctx *pulumi.Context) error {
			_, err := gke.NewCluster(ctx, "main", &gke.ClusterArgs{
				Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"), Existing: true,
				Pools: map[string]gke.PoolSpec{
					"web": {MachineType: pulumi.String(machineType), NodeCount: &nodeCount},
				},
			})
			return err
		}
	}
	var stack mocks.Stack
	for _, update := range []pulumi.RunFunc{
		program("e2-standard-4", 2), program("e2-standard-4", 5), program("e2-standard-8", 5),
	} {
		result, err := stack.Up(update)
		fmt.Println(result.Rotated, err)
	}
	// Output:
	// [] <nil>
	// [] <nil>
	// [web] <nil>
}
