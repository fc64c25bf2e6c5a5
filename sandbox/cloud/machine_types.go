package cloud

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

var (
	predefinedMachinePattern = regexp.MustCompile(`^(e2|n1|n2|n2d|n4|t2d|c2|c2d|c3|c3d|c4|g2)` +
		`-(standard|highmem|highcpu)-(1|2|4|8|12|16|22|30|32|44|48|64|80|96)$`)
	customMachinePattern = regexp.MustCompile(`^(?:\w+-)?custom-(\d+)-(\d+)$`)
	memoryMiBPerCPU      = map[string]int64{"standard": 4096, "highmem": 8192, "highcpu": 1024}
	sharedCoreMemoryMiB  = map[string]int64{"e2-micro": 1024, "e2-small": 2048, "e2-medium": 4096}
)

// parseMachineType derives the CPU count and memory of a machine type from its name.
func parseMachineType(name string) (*compute.MachineType, error) {
	machine := &compute.MachineType{Name: name}
	if match := predefinedMachinePattern.FindStringSubmatch(name); match != nil {
		machine.GuestCpus, _ = strconv.ParseInt(match[3], 10, 64)
		machine.MemoryMb = machine.GuestCpus * memoryMiBPerCPU[match[2]]
	} else if match := customMachinePattern.FindStringSubmatch(name); match != nil {
		machine.GuestCpus, _ = strconv.ParseInt(match[1], 10, 64)
		machine.MemoryMb, _ = strconv.ParseInt(match[2], 10, 64)
	} else if machine.MemoryMb = sharedCoreMemoryMiB[name]; machine.MemoryMb > 0 {
		machine.GuestCpus, machine.IsSharedCpu = 2, true
	} else {
		return nil, newNotFoundError("machine type " + name)
	}
	return machine, nil
}

// validateMachineAndDisk returns an error if machineType is unknown or does not support diskType.
func validateMachineAndDisk(machineType, diskType string) error {
	if _, err := parseMachineType(machineType); err != nil {
		return newBadRequestError("machine type %s does not exist in this zone", machineType)
	}
	if !isDiskTypeSupported(machineType, diskType) {
		return newBadRequestError("%s disk type cannot be used by %s machine type", diskType, machineType)
	}
	return nil
}

// isDiskTypeSupported covers Persistent Disk and Hyperdisk Balanced, for the families in predefinedMachinePattern.
func isDiskTypeSupported(machineType, diskType string) bool {
	family, _, _ := strings.Cut(machineType, "-")
	switch {
	case family == "n4" || family == "c4":
		return strings.HasPrefix(diskType, "hyperdisk-")
	case diskType == "pd-standard":
		return family != "c3" && family != "c3d"
	case diskType == "hyperdisk-balanced":
		return slices.Contains([]string{"n2", "c3", "c3d"}, family)
	}
	return true
}

// computeAllocatable returns the CPU and memory of machine that remain for pods after GKE's reservations.
func computeAllocatable(machine *compute.MachineType) (milliCPU, memoryMiB int64) {
	cores, totalMiB := machine.GuestCpus, machine.MemoryMb
	milliCPU = cores*1000 - 60 - 10*min(cores-1, 1) - 5*max(0, min(cores-2, 2)) - 5*max(0, cores-4)/2
	if machine.IsSharedCpu {
		milliCPU = 940
	}
	// GKE reserves a percentage of the memory in each tier, plus 100 MiB for the eviction threshold.
	getTierMiB := func(fromGiB, toGiB int64) int64 { return max(0, min(totalMiB, toGiB<<10)-fromGiB<<10) }
	reservedMiB := (25*getTierMiB(0, 4) + 20*getTierMiB(4, 8) + 10*getTierMiB(8, 16) +
		6*getTierMiB(16, 128) + 2*getTierMiB(128, 1<<20)) / 100
	return milliCPU, totalMiB - 100 - reservedMiB
}
