package gcp

import (
	"fmt"
	"slices"
	"strings"
)

var (
	// hyperdiskOnlyFamilies do not support Persistent Disk.
	hyperdiskOnlyFamilies = []string{"n4", "n4a", "n4d", "c4", "c4a", "c4d", "m4", "x4", "a4", "a4x", "g4", "h4d"}
	// persistentDiskOnlyFamilies do not support hyperdisk-balanced.
	persistentDiskOnlyFamilies = []string{"e2", "n1", "t2a", "t2d"}
	// ssdOnlyFamilies do not support pd-standard.
	ssdOnlyFamilies = []string{"c3", "c3d"}
	// gpuFamilies have GPUs attached by default.
	gpuFamilies = []string{"a2", "a3", "a4", "a4x", "g2", "g4"}
)

// GetMachineFamily returns the machine family of machineType, such as "e2" for "e2-standard-4".
func GetMachineFamily(machineType string) string {
	family, _, _ := strings.Cut(machineType, "-")
	return family
}

// NeedsGVNIC reports whether gVNIC is the only network interface that machineType supports.
func NeedsGVNIC(machineType string) bool {
	return slices.Contains(hyperdiskOnlyFamilies, GetMachineFamily(machineType))
}

// HasGPUs reports whether machineType includes GPUs.
func HasGPUs(machineType string) bool {
	return slices.Contains(gpuFamilies, GetMachineFamily(machineType))
}

// GetDefaultDiskType returns the balanced disk type that machineType supports.
func GetDefaultDiskType(machineType string) string {
	if slices.Contains(hyperdiskOnlyFamilies, GetMachineFamily(machineType)) {
		return "hyperdisk-balanced"
	}
	return "pd-balanced"
}

// ValidateDiskType returns an error if machineType is known not to support diskType.
func ValidateDiskType(machineType, diskType string) error {
	if family := GetMachineFamily(machineType); isDiskTypeUnsupported(family, diskType) {
		return fmt.Errorf("%s machines cannot use disk type %s; use %s", family, diskType, GetDefaultDiskType(machineType))
	}
	return nil
}

func isDiskTypeUnsupported(family, diskType string) bool {
	switch {
	case slices.Contains(hyperdiskOnlyFamilies, family):
		return strings.HasPrefix(diskType, "pd-")
	case slices.Contains(persistentDiskOnlyFamilies, family):
		return diskType == "hyperdisk-balanced"
	case slices.Contains(ssdOnlyFamilies, family):
		return diskType == "pd-standard"
	}
	return false
}
