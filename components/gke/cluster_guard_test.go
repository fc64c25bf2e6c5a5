package gke_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
)

// The SDK adds a child to its component asynchronously, so a missing dependency shows only in some runs.
func TestGuardDependsOnEveryPoolAndReadyMarker(t *testing.T) {
	const poolCount, runCount = 3, 100
	pools := map[string]gke.PoolSpec{}
	for i := range poolCount {
		pools[fmt.Sprint("pool", i)] = gke.PoolSpec{MachineType: pulumi.String("e2-standard-4")}
	}
	for range runCount {
		result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
			_, err := gke.NewCluster(ctx, "main", &gke.ClusterArgs{
				Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"), Existing: true, Pools: pools,
			})
			return err
		})
		require.NoError(t, err)

		var expected []string
		for _, resource := range result.Resources {
			if resource.Type == mocks.NodePool || strings.HasSuffix(resource.Name, "-receipt") {
				expected = append(expected, resource.URN)
			}
		}
		require.Len(t, expected, 2*poolCount)
		guardIndex := slices.IndexFunc(result.Resources, func(resource mocks.Resource) bool {
			return strings.Contains(resource.URN, "poolshift:gke:Guard$")
		})
		require.GreaterOrEqual(t, guardIndex, 0)
		require.Subset(t, result.Resources[guardIndex].Options.GetDependencies(), expected)
	}
}
