package gcpprovider

import (
	"cmp"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/gcp"
)

// ResolveDiskType returns diskType or, if it is empty, the default disk type of machineType.
func ResolveDiskType(machineType pulumi.StringInput, diskType string) pulumi.StringOutput {
	return machineType.ToStringOutput().ApplyT(func(machineType string) string {
		return cmp.Or(diskType, gcp.GetDefaultDiskType(machineType))
	}).(pulumi.StringOutput)
}

// OmitDefaultDiskType returns diskType, or "" if it is the default of machineType, so that setting the default
// explicitly does not change a hash.
func OmitDefaultDiskType(machineType pulumi.StringInput, diskType string) pulumi.StringOutput {
	return machineType.ToStringOutput().ApplyT(func(machineType string) string {
		if diskType == gcp.GetDefaultDiskType(machineType) {
			return ""
		}
		return diskType
	}).(pulumi.StringOutput)
}
