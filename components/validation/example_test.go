package validation_test

import (
	"errors"
	"fmt"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/validation"
)

func ExampleError() {
	err := gke.PoolSpec{DiskSizeGb: 5, Taints: []gke.Taint{{Key: "team", Effect: "Never"}}}.Validate()
	if invalid, ok := errors.AsType[*validation.Error](err); ok {
		for _, problem := range invalid.Problems {
			fmt.Printf("%s: %s\n", problem.Path, problem.Message)
		}
	}
	// Output:
	// machineType: required
	// diskSizeGb: 5 is outside 12 to 65536
	// taints[0].effect: "Never" is not one of NoSchedule, PreferNoSchedule, NoExecute
}
