// Package capacity decides how large a node pool must be and which versions it may run, predicts its nodes, and checks
// quotas and scheduling before it is created. It only reads, from Google and from a kubestate.Cache.
package capacity

import (
	"context"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/gcp"
)

// Cloud is what this package reads from Google about one cluster.
type Cloud interface {
	GetMachineType(ctx context.Context, zone, machineType string) (gcp.MachineType, error)
	// GetTargetSizes returns the target size of each of a pool's instance groups, by zone.
	GetTargetSizes(ctx context.Context, pool *container.NodePool) (map[string]int, error)
	// CanUpdateInstanceGroups reports whether the caller may add and delete single nodes.
	CanUpdateInstanceGroups(ctx context.Context) bool
	// GetAvailableQuotas returns the unused amount of each quota, by metric.
	GetAvailableQuotas(ctx context.Context, region string) (map[string]float64, error)
	CountFreeReservedVMs(ctx context.Context, zone, name string) (int, error)
	CountSubnetAddresses(ctx context.Context, subnet string) (int, error)
	GetDiskType(ctx context.Context, disk string) (string, error)
	HasAccelerator(ctx context.Context, zone, name string) (bool, error)
}

// Logger receives the warnings of a check.
type Logger interface {
	Warnf(format string, args ...any)
}
