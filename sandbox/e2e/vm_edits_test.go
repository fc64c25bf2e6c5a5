package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestUnexpectedVMDeleteBeforeReplaceIsRejected(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "transformed")
	runHostCommand(t, baseOptions.Project, nil, "go", "build", "-ldflags=-s -w", "-o", binary,
		"sandbox/e2e/testdata/transformed/main.go")
	const (
		transform = "transformed:type: gcp:compute/instance:Instance"
		verbatim  = "pulumi:autonaming: {mode: verbatim}"
	)
	s := startStack(t, formatVMConfig("machineType: e2-small", transform, verbatim), withoutKubernetes,
		withProgram(binary))
	s.pulumi.runUp()
	s.cloud.discardWrites()

	const transformCause = "transform has"
	s.assertConfigRejected(formatVMConfig("machineType: e2-medium", transform), "is kept", transformCause,
		"A transform has dropped DeleteBeforeReplace(false)")
	s.pulumi.requireUpError("A transform has dropped")
	rejection := s.assertConfigRejected(formatVMConfig("machineType: e2-medium", verbatim,
		"transformed:type: gcp:projects/service:Service"), "is kept", "pulumi:autonaming has the mode verbatim")
	assert.NotContains(t, rejection, transformCause)
	s.pulumi.requireUpError("pulumi:autonaming")
	assert.Empty(t, s.cloud.takeWrites())

	s.pulumi.runSuggestedCommands(rejection)
	s.pulumi.runUp()
	assert.Equal(t, []string{"create vm", "delete vm"}, s.cloud.takeLifecycleEvents())
	s.pulumi.runCommand("destroy", "--yes", "--skip-preview")
	assert.Empty(t, cloud.ListResources[compute.Instance](s.env.Cloud),
		"a stack of VMs can be destroyed without --run-program")
}

func TestRenamedVMAndDiskKeysAreRejected(t *testing.T) {
	t.Parallel()
	formatDiskConfig := func(device string) string {
		return formatVMConfig("machineType: e2-small, dataDisks: {" + device + ": {sizeGb: 20}}")
	}
	s := startStack(t, formatDiskConfig("data"), withoutKubernetes)
	s.pulumi.runUp()
	s.cloud.discardWrites()

	renamed := strings.Replace(formatDiskConfig("data"), "{ml:", "{lm:", 1)
	s.assertConfigRejected(renamed, "poolshift:vms.lm", "the VM ml", "two updates")
	s.pulumi.requireUpError("poolshift:vms.lm")
	// The first attempt has stored the new VM's component, which must not let the second one pass.
	s.pulumi.requireUpError("poolshift:vms.lm")
	assert.Contains(t, s.pulumi.getOutputs().VMs, "ml")
	s.assertConfigRejected(formatDiskConfig("dtaa"), "dataDisks.dtaa", "the disk data", "two updates")
	s.pulumi.requireUpError("dataDisks.dtaa")
	assert.Empty(t, s.cloud.takeWrites())

	s.setConfig(formatVMConfig("machineType: e2-small"))
	requireOutputContains(t, s.pulumi.runUp(), "the data disk data is detached from the running VM")
	assert.Contains(t, s.cloud.takeWriteDetails(), detachDiskDetail)
	const changedDisk = "data: {sizeGb: 10, type: hyperdisk-balanced, " +
		"kmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k}"
	s.assertConfigRejected(formatVMConfig("machineType: n4-standard-2, dataDisks: {"+changedDisk+"}"),
		"cannot attach the data disk data", "cannot shrink", "cannot change type", "key cannot change")
	s.assertConfigRejected(strings.Replace(formatDiskConfig("data"), "europe-north2-a", "europe-north2-b", 1),
		"cannot be moved", "gcloud compute disks delete")
	s.setConfig(formatVMConfig("machineType: n4-standard-2, dataDisks: {data: {sizeGb: 20}}"))
	s.pulumi.requireUpError("cannot attach the data disk data")
	assert.Empty(t, s.cloud.takeWrites())

	s.setConfig(formatDiskConfig("dtaa"))
	s.pulumi.runUp()
	assert.Equal(t, []string{"create disk"}, s.cloud.takeLifecycleEvents(),
		"the second of two updates gives the VM another disk")
	s.assertConfigAccepted(formatDiskConfig("data"), "the data disk dtaa is detached")

	otherVM := strings.Replace(
		formatVM("machineType: e2-small, subnetwork: projects/p/regions/europe-north2/subnetworks/s"), "ml:", "lm:", 1)
	s.setConfig(strings.Replace(formatDiskConfig("dtaa"), "{ml:", "{"+otherVM+", ml:", 1))
	s.pulumi.runUp()
	s.setConfig(testenv.FormatStackFile(formatVMsEntry(otherVM)))
	s.pulumi.runUp()
	assert.Equal(t, []string{"create vm", "delete vm"}, s.cloud.takeLifecycleEvents(),
		"two updates replace one VM with another")
}

// The provider stores each attached disk's encryption key by the disk's index in the list.
func TestEncryptedDiskStaysAttached(t *testing.T) {
	t.Parallel()
	const vault = "vault: {sizeGb: 20, kmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k}"
	s := startStack(t, formatVMConfig("machineType: e2-small, dataDisks: {"+vault+"}"), withoutKubernetes)
	s.pulumi.runUp()
	s.cloud.discardWrites()

	s.setConfig(formatVMConfig("machineType: e2-small, dataDisks: {cache: {sizeGb: 10}, " + vault + "}"))
	s.pulumi.runUp()
	assert.NotContains(t, s.cloud.takeWriteDetails(), detachDiskDetail)
	s.requireNoChanges("--refresh")

	s.assertConfigRejected(formatVMConfig("machineType: e2-small, dataDisks: {cache: {sizeGb: 10}}"), "would detach cache",
		"rotation.token")
	s.setConfig(formatVMConfig("machineType: e2-small, dataDisks: {cache: {sizeGb: 10}}, rotation: {token: a}"))
	s.pulumi.runUp()
	assert.Equal(t, []string{"delete vm", "create vm"}, s.cloud.takeLifecycleEvents())
	s.requireNoChanges("--refresh")
}

func TestEditDoesNotReleaseStaticAddress(t *testing.T) {
	t.Parallel()
	formatAddressConfig := func(setting string) string {
		return formatVMConfig("machineType: e2-small, publicAddress: " + setting)
	}
	s := startStack(t, formatVMConfig("machineType: e2-small, publicAddress: static, tags: [web]"), withoutKubernetes)
	s.pulumi.runUp()
	s.cloud.discardWrites()
	address := s.pulumi.getOutputs().VMs["ml"].PublicAddress

	s.setConfig(formatVMConfig("machineType: e2-small, osLogin: false"))
	requireOutputContains(t, s.pulumi.runUp(), address+" remains reserved", "firewall rules", "osLogin")
	s.setConfig(formatAddressConfig("static"))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeLifecycleEvents())
	assert.Equal(t, address, s.cloud.requireVM().NetworkInterfaces[0].AccessConfigs[0].NatIP,
		"restoring the setting reattaches the address")

	s.pulumi.runSuggestedCommands(s.assertConfigRejected(formatAddressConfig(address), "publicAddress", "would release"))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "the address is removed from the state, and the VM keeps it")

	s.setConfig(formatAddressConfig("static"))
	requireOutputContains(t, s.pulumi.runPreview(), "the VM loses the public address")
}

func TestStaticAddressesBlockRegionChange(t *testing.T) {
	t.Parallel()
	const static = "machineType: e2-small, publicAddress: static, privateAddress: static"
	changeRegion := func(stackFile string) string { return strings.ReplaceAll(stackFile, "europe-north2", "europe-west4") }
	s := startStack(t, formatVMConfig(static), withoutKubernetes)
	s.pulumi.runUp()

	s.assertConfigRejected(changeRegion(formatVMConfig(static)), "publicAddress: ", "privateAddress: ", "cannot be moved")
	s.setConfig(formatVMConfig("machineType: e2-small"))
	s.pulumi.runSuggestedCommands(s.pulumi.runUp())
	require.Empty(t, cloud.ListResources[compute.Address](s.env.Cloud))
	s.setConfig(changeRegion(formatVMConfig(static)))
	s.pulumi.runUp()
	assert.Contains(t, s.cloud.requireVM().Zone, "europe-west4")
}

func TestOnlyOrphanedVMsOutsideStateAreDeleted(t *testing.T) {
	t.Parallel()
	s := startStack(t, formatVMConfig("machineType: e2-small"), withoutKubernetes)
	s.cloud.setFault(cloud.LateVM, true)
	s.pulumi.requireUpError("INTERNAL_ERROR")
	s.cloud.setFault(cloud.LateVM, false)
	orphanedVM := s.cloud.requireVM().Name

	s.assertConfigAccepted(formatVMConfig("machineType: e2-small"), "the update deletes "+orphanedVM)
	assert.Equal(t, orphanedVM, s.cloud.requireVM().Name)
	requireOutputContains(t, s.pulumi.runUp(), "deleting "+orphanedVM)
	activeVM := s.cloud.requireVM().Name
	assert.NotContains(t, s.assertConfigAccepted(formatVMConfig("machineType: e2-medium")), orphanedVM,
		"a deleted VM is not reported again")

	s.setConfig(formatVMConfig("machineType: e2-small"))
	s.pulumi.runCommand("state", "delete", "--yes", "--target-dependents",
		"urn:pulumi:test::poolshift::poolshift:vm:Instance$poolshift:rotation:Rotation$gcp:compute/instance:Instance::ml")
	s.pulumi.runUp()
	assert.True(t, slices.ContainsFunc(cloud.ListResources[compute.Instance](s.env.Cloud), func(vm compute.Instance) bool {
		return vm.Name == activeVM
	}), "a VM that has been active is not deleted")
}

func TestOldVMIsKeptUntilStartupScriptSucceeds(t *testing.T) {
	t.Parallel()
	formatScriptConfig := func(text, options string) string {
		return formatVMConfig(`machineType: e2-small, startupScript: "` + text + `"` + options)
	}
	s := startStack(t, formatScriptConfig("exit 1", ""), withoutKubernetes)
	s.pulumi.runUp()
	firstVM := s.pulumi.getOutputs().VMs["ml"].Name
	s.cloud.discardWrites()

	s.setConfig(formatScriptConfig(`echo no such package\nexit 100`, ""))
	requireOutputContains(t, s.pulumi.runPreview(), firstVM+" is kept until the startup script")
	for range 2 {
		s.pulumi.requireUpError("exit status 100", "> no such package", firstVM+" keeps running")
	}
	assert.Equal(t, []string{"create vm"}, s.cloud.takeLifecycleEvents())

	s.setConfig(formatScriptConfig("", ", startupTimeout: 2s"))
	s.pulumi.runCommand("config", "set", "--path", "--secret", "poolshift:vms.ml.startupScript",
		"echo "+secretValue+"\nsleep infinity")
	assert.NotContains(t, s.pulumi.requireUpError("after startupTimeout (2s)", "> [secret]"), secretValue)
	s.setConfig(formatScriptConfig("echo done", ""))
	s.pulumi.runUp()
	assert.Equal(t, []string{"create vm", "create vm", "delete vm", "delete vm", "delete vm"},
		s.cloud.takeLifecycleEvents())
	s.requireNoChanges()
}
