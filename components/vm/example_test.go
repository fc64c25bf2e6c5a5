package vm_test

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/rotation"
	"github.com/poolshift/poolshift/components/vm"
)

func ExampleNewInstance() {
	result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := vm.NewInstance(ctx, "ml", &vm.InstanceArgs{
			Zone: pulumi.String("europe-north2-a"), MachineType: pulumi.String("n4-standard-2"),
			Image:      pulumi.String("debian-cloud/debian-12"),
			Subnetwork: pulumi.String("projects/acme/regions/europe-north2/subnetworks/vms"),
			DataDisks:  map[string]vm.DataDisk{"data": {SizeGb: 200}},
			Rotation:   rotation.Policy{Schedule: "weekly"},
		})
		return err
	})
	instance := result.OfType(mocks.Instance)[0]
	diskType := instance.Input("bootDisk.initializeParams.type")
	fmt.Println(diskType, "deletes first:", instance.Options.GetDeleteBeforeReplace(), err)
	// Output: hyperdisk-balanced deletes first: true <nil>
}
