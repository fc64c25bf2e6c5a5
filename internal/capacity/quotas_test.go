package capacity

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
)

func TestComputeQuotaUsage(t *testing.T) {
	quotas := map[string]float64{
		"CPUS": 0, "N2_CPUS": 0, "PREEMPTIBLE_CPUS": 0, "NVIDIA_T4_GPUS": 0, "SSD_TOTAL_GB": 0, "LOCAL_SSD_TOTAL_GB": 0,
	}
	gpus := []*container.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 2}}
	reservation := &container.ReservationAffinity{Values: []string{"ours"}}
	for _, test := range []struct {
		name     string
		config   container.NodeConfig
		expected string
	}{
		{
			"balanced boot disk",
			container.NodeConfig{MachineType: "e2-standard-4", DiskType: "pd-balanced", DiskSizeGb: 50},
			"map[CPUS:4 SSD_TOTAL_GB:50]",
		},
		{
			"family quota and local SSDs",
			container.NodeConfig{MachineType: "n2-standard-4", LocalSsdCount: 2},
			"map[LOCAL_SSD_TOTAL_GB:750 N2_CPUS:4]",
		},
		{
			"Spot VM with GPUs",
			container.NodeConfig{MachineType: "n1-standard-4", Spot: true, Accelerators: gpus},
			"map[NVIDIA_T4_GPUS:2 PREEMPTIBLE_CPUS:4]",
		},
		{
			"reservation uses no quota",
			container.NodeConfig{MachineType: "n1-standard-4", Accelerators: gpus, ReservationAffinity: reservation},
			"map[]",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			pool := &container.NodePool{Config: &test.config}
			usage := computeQuotaUsage(&container.Cluster{}, pool, gcp.MachineType{CPUs: 4}, quotas)
			assert.Equal(t, test.expected, fmt.Sprint(usage))
		})
	}
}
