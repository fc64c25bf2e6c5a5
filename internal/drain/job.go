package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/drain/plan"
)

// Job describes the drain of one pool, or of some of its nodes.
type Job struct {
	Pool string
	// NodeNames limits the drain to these nodes, unless it is nil.
	NodeNames map[string]bool
	// NoSpareCapacity says that the pods fit nowhere until the nodes have been deleted. They are evicted within their
	// disruption limits, and the drain does not wait for their replacements.
	NoSpareCapacity bool
	// Successor is the new pool that is being verified, if there is one.
	Successor string
	Settings  plan.Settings
	// StartedAt is when the first attempt at this drain began.
	StartedAt time.Time
	// Soaked says that an earlier attempt completed the soak.
	Soaked bool
	// UnschedulablePods fit on no other node, and are deleted with the pool.
	UnschedulablePods []types.UID
	// BestEffort says that the pool is deleted even if a Service depends on its nodes.
	BestEffort bool
	// MovedWorkloads are those that earlier runs moved off this pool. The drain does not end while one is unhealthy.
	MovedWorkloads plan.Baselines
	// AllBaselines are those of every unfinished drain in the cluster, including this one.
	AllBaselines plan.Baselines

	// StoreBaselines stores baselines for later runs. No pod of a workload moves until it has returned.
	StoreBaselines func(context.Context, plan.Baselines) error
	// HoldsLease is false while another run could be moving pods.
	HoldsLease func() bool
	// IsPaused is true while a user has paused the drain.
	IsPaused func() bool
	// AddMovedPods receives the number of pods that have moved, when the drain ends.
	AddMovedPods func(count int)
	// DeleteNode deletes a node's VM.
	DeleteNode func(context.Context, *corev1.Node) error
	// ReportProgress is called about once a second.
	ReportProgress func(Progress)
}

// WaitResume is what a paused drain waits for.
const WaitResume = "`kubectl poolshift resume`, as the drain is paused"

// Progress is how far a drain has come.
type Progress struct {
	MovedPods, TotalPods int
	// Status says what the drain is waiting for.
	Status string
}
