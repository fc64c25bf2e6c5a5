package network_test

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/network"
)

func ExampleNew() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		args := &network.Args{ClusterRegion: "europe-west1", VMRegions: []string{"europe-north2"}}
		_, err := network.New(ctx, "main", args)
		return err
	})
	for _, subnet := range result.OfType("gcp:compute/subnetwork:Subnetwork") {
		fmt.Println(subnet.Name, subnet.Input("ipCidrRange"), subnet.Input("secondaryIpRanges[0].ipCidrRange"), err)
	}
	// Output:
	// main-nodes-europe-west1 10.0.0.0/20 10.4.0.0/14 <nil>
	// main-vms-europe-north2 10.142.176.0/20 <nil> <nil>
}
