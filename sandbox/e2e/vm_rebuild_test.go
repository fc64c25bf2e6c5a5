package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestVMRebuildCreatesBeforeDelete(t *testing.T) {
	t.Parallel()
	formatConfig := func(options string) string {
		return testenv.FormatStackFile("poolshift:network: {iapSsh: true}",
			formatVMsEntry(formatVM("machineType: n4-standard-2, "+options)))
	}
	s := startStack(t, formatConfig(""), withoutKubernetes)
	s.pulumi.runCommand("up", "--yes")
	firstVM, image := s.cloud.requireVM(), s.cloud.listBootDisks()[0].SourceImage
	assert.Empty(t, firstVM.NetworkInterfaces[0].AccessConfigs, "no public address")
	assert.Empty(t, firstVM.ServiceAccounts, "no default Compute account")
	assert.True(t, firstVM.ShieldedInstanceConfig.EnableSecureBoot)
	assert.Equal(t, firstVM.Name, s.pulumi.getOutputs().VMs["ml"].Name)

	s.cloud.setFault(cloud.NewImage, true)
	s.requireNoChanges("--refresh")
	const inPlaceOptions = "labels: {team: ml}, tags: [ml], metadata: {note: hello}, publicAddress: ephemeral"
	s.setConfig(formatConfig(inPlaceOptions))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeLifecycleEvents())
	assert.NotEmpty(t, s.cloud.requireVM().NetworkInterfaces[0].AccessConfigs[0].NatIP)

	const rebuildOptions = inPlaceOptions + ", spot: true, gpu: {type: nvidia-tesla-t4}, " +
		"serviceAccount: " + testenv.NodeAccount
	s.setConfig(formatConfig(rebuildOptions))
	s.pulumi.runCommand("config", "set", "--secret", "--path", "poolshift:vms.ml.startupScript",
		"export PASSWORD="+secretValue+"-"+secretValue)
	s.cloud.setFault(cloud.Stockout, true)
	output := s.pulumi.requireUpError("ZONE_RESOURCE_POOL_EXHAUSTED")
	assert.Equal(t, firstVM.Name, s.cloud.requireVM().Name, "a stockout leaves the old VM running")
	s.cloud.setFault(cloud.Stockout, false)
	s.cloud.setFault(cloud.LateVM, true)
	s.pulumi.requireUpError("INTERNAL_ERROR")
	s.cloud.setFault(cloud.LateVM, false)
	output += s.pulumi.runCommand("up", "--yes", "--diff")
	assert.NotEqual(t, firstVM.Name, s.cloud.requireVM().Name)
	assert.NotEqual(t, image, s.cloud.listBootDisks()[0].SourceImage, "the rebuild uses the family's new image")
	s.requireNoChanges("--refresh")
	assert.Contains(t, s.pulumi.runCommand("stack", "export", "--show-secrets"), secretValue)
	assert.NotContains(t, output+s.pulumi.runCommand("stack", "export"), secretValue)
}

func TestVMRebuildKeepsAddressesAndDataDisks(t *testing.T) {
	t.Parallel()
	const addresses = "publicAddress: static, privateAddress: static, "
	const statefulOptions = addresses + "dataDisks: {data: {sizeGb: 20}}"
	formatConfig := func(options string) string { return testenv.FormatStackFile(formatVMsEntry(formatVM(options))) }
	s := startStack(t, formatConfig("machineType: e2-standard-2, "+statefulOptions), withoutKubernetes)
	s.pulumi.runUp()
	before, disk := s.pulumi.getOutputs().VMs["ml"], s.cloud.listDataDisks()[0].Id
	s.requireNoChanges("--refresh")

	currentConfig := formatConfig("machineType: e2-standard-4, " + statefulOptions)
	s.setConfig(currentConfig)
	requireOutputContains(t, s.pulumi.runCommand("up", "--yes"), "is deleted before its replacement is created",
		"the data disk data")
	assert.Equal(t, []string{"delete vm", "create vm"}, s.cloud.takeLifecycleEvents())
	after := s.pulumi.getOutputs().VMs["ml"]
	assert.Equal(t, []string{before.PublicAddress, before.PrivateAddress},
		[]string{after.PublicAddress, after.PrivateAddress})
	assert.Len(t, s.cloud.requireVM().Disks, 2)

	for _, test := range []struct{ stackFile, phrase string }{
		{formatConfig("machineType: n4-standard-4, " + statefulOptions), "cannot attach the data disk"},
		{formatConfig("machineType: e2-standard-3, " + statefulOptions), "there is no e2-standard-3"},
		{formatConfig("machineType: e2-standard-4, " + addresses + "dataDisks: {data: {sizeGb: 10}}"), "cannot shrink"},
		{strings.Replace(currentConfig, "europe-north2-a", "europe-north2-b", 1), "cannot be moved"},
		{strings.Replace(currentConfig, "debian-cloud/", "nobody/", 1), "there is no image"},
	} {
		s.setConfig(test.stackFile)
		s.pulumi.requireUpError(test.phrase)
	}
	assert.Empty(t, s.cloud.takeWrites())

	s.setConfig(formatConfig("machineType: e2-standard-8, " + statefulOptions))
	s.cloud.setFault(cloud.Stockout, true)
	s.pulumi.requireUpError("ZONE_RESOURCE_POOL_EXHAUSTED")
	s.cloud.setFault(cloud.Stockout, false)
	s.pulumi.runUp()
	assert.Len(t, s.cloud.requireVM().Disks, 2)

	s.setConfig(testenv.FormatStackFile())
	s.pulumi.runUp()
	assert.Empty(t, cloud.ListResources[compute.Instance](s.env.Cloud))
	s.setConfig(formatConfig("machineType: e2-standard-8, dataDisks: {data: {sizeGb: 30}}"))
	s.pulumi.runCommand("up", "--yes")
	assert.Len(t, s.cloud.requireVM().Disks, 2, "restoring the VM entry reattaches the disk")
	s.requireNoChanges("--refresh")
	s.pulumi.runCommand(destroyArgs...)
	require.Len(t, s.cloud.listDataDisks(), 1)
	assert.Equal(t, []any{disk, int64(30)}, []any{s.cloud.listDataDisks()[0].Id, s.cloud.listDataDisks()[0].SizeGb})
}
