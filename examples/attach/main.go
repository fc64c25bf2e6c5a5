// Command attach is a complete Pulumi program that adds a rotating node pool to a cluster that is managed elsewhere,
// and drains one of that cluster's existing pools into it.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/rotation"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		account, err := gke.NewNodeAccount(ctx, "nodes", &gke.NodeAccountArgs{RegistryAccess: true})
		if err != nil {
			return err
		}
		pool, err := gke.NewNodePool(ctx, "web", &gke.NodePoolArgs{
			Cluster:        gke.ClusterRef{Name: pulumi.String("prod"), Location: pulumi.String("europe-west1")},
			MachineType:    pulumi.String("e2-standard-4"),
			Autoscaling:    &gke.Autoscaling{Min: 1, Max: 10},
			ServiceAccount: account.Email,
			Rotation:       rotation.Policy{Schedule: "weekly"},
			Replaces:       pulumi.String("default-pool"),
		})
		if err != nil {
			return err
		}
		ctx.Export("pool", pool.Name)
		return nil
	})
}
