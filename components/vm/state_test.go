package vm

import (
	"testing"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/typetokens"
)

const testKMSKey = "projects/p/locations/l/keyRings/r/cryptoKeys/k"

// setAttachedDiskKey sets the KMS key of a VM's first attached disk. The real provider computes that output, and
// mocks only echo inputs.
func setAttachedDiskKey(args *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
	inputs, isVM := args.Props.(*compute.InstanceArgs)
	if !isVM {
		return nil
	}
	disks := inputs.AttachedDisks.(compute.InstanceAttachedDiskArray)
	disk := disks[0].(compute.InstanceAttachedDiskArgs)
	disk.KmsKeySelfLink = pulumi.String(testKMSKey)
	disks[0] = disk
	return &pulumi.ResourceTransformationResult{Props: inputs, Opts: args.Opts}
}

// A mistyped JSON tag would decode as a zero value, and the checks that read the field would then accept any edit.
func TestStoredStateDecodesEveryField(t *testing.T) {
	const (
		subnetwork = "projects/p/regions/europe-north2/subnetworks/s"
		mockIP     = "192.0.2.2"
	)
	var instance *Instance
	program := func(ctx *pulumi.Context) (err error) {
		instance, err = NewInstance(ctx, "ml", &InstanceArgs{
			Project: pulumi.String("acme-prod"),
			Zone:    pulumi.String("europe-north2-a"), MachineType: pulumi.String("e2-small"),
			Image: pulumi.String("debian-cloud/debian-12"), Subnetwork: pulumi.String(subnetwork),
			PrivateAddress: Static, PublicAddress: Static, Tags: pulumi.ToStringArray([]string{"web"}),
			DataDisks: map[string]DataDisk{"data": {SizeGb: 20, Type: DiskSSD, KMSKey: pulumi.String(testKMSKey)}},
		}, pulumi.Transformations([]pulumi.ResourceTransformation{setAttachedDiskKey}))
		return err
	}
	var stack mocks.Stack
	first, err := stack.Up(program)
	require.NoError(t, err)
	_, err = stack.Up(program)
	require.NoError(t, err)
	actual := instance.stored

	assert.Equal(t, []attachedDisk{{DeviceName: "data", KMSKey: testKMSKey}}, actual.vm.AttachedDisks)
	assert.Equal(t, mockIP, actual.vm.getPublicAddress())
	assert.Equal(t, []string{"web"}, actual.vm.Tags)
	assert.Equal(t, map[string]string{osLoginKey: "TRUE"}, actual.vm.Metadata)
	assert.Equal(t, map[string]gcp.Disk{"data": {
		Project: "acme-prod", Zone: "europe-north2-a", Name: first.OfType(typetokens.Disk)[0].Input("name").(string),
		Type: DiskSSD, SizeGb: 20, KMSKey: testKMSKey,
	}}, actual.disks)

	for kind, address := range actual.addresses {
		assert.Equal(t, "ml."+kind, address.resource.Name())
		address.resource = priorstate.Resource{}
		actual.addresses[kind] = address
	}
	assert.Equal(t, map[string]storedAddress{
		privateKind: {ip: mockIP, project: "acme-prod", region: "europe-north2", subnetwork: subnetwork},
		publicKind:  {ip: mockIP, project: "acme-prod", region: "europe-north2"},
	}, actual.addresses)
}

func TestDecodeStoredStateRejectsPropertyOfWrongType(t *testing.T) {
	for _, test := range []struct{ typeToken, property string }{
		{typetokens.Instance, "tags"},
		{typetokens.Disk, "size"},
		{typetokens.Address, "address"},
	} {
		t.Run(test.property, func(t *testing.T) {
			urn := "urn:pulumi:stack::project::" + test.typeToken + "::ml.data"
			_, err := decodeStoredState([]priorstate.Resource{
				{URN: urn, Type: test.typeToken, Outputs: map[string]any{test.property: true}},
			})
			require.ErrorContains(t, err, urn)
		})
	}
}
