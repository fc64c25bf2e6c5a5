package reconciler

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// hashConfig returns a digest of all that a user can change to make a drain succeed, apart from the workloads: its
// settings, and the pools that the pods move to. A new token or machine type gives a new pool, and so a new name. The
// journal stores it, so the digest of the same config must never change.
func hashConfig(cluster *container.Cluster, request DrainRequest) string {
	parts := []any{request.Successor, request.Settings, request.Limit}
	for _, pool := range cluster.NodePools {
		isRemainingPool := request.Successor == "" && pool.Name != request.Pool
		if pool.Name == request.Successor || isRemainingPool {
			parts = append(parts, pool.Name, pool.Locations, pool.Config.Labels, pool.Config.Taints, pool.Config.Tags)
		}
	}
	text, _ := json.Marshal(parts) // These types always marshal.
	// Three bytes distinguish one config from the next, and are too few for guessing a secret label.
	return fmt.Sprintf("%.3x", sha256.Sum256(text))
}

// findRepeatedCause returns the cause of an earlier rollback if another attempt would only repeat it: that attempt lost
// Ready pods or did not finish its rollback, and nothing has changed since. An attempt that lost none is retried.
func findRepeatedCause(cache *kubestate.Cache, entry *journal.Entry, configHash string) *journal.RollbackCause {
	cause := entry.RollbackCause
	switch {
	case cause == nil || cause.ConfigHash != configHash:
		return nil
	case entry.Outcome == journal.OutcomeRollingBack:
		return cause
	case cause.LostReadyPods && cache.HashRevision(kubestate.Workload(cause.Workload)) == cause.Revision:
		return cause
	}
	return nil
}

// newRepeatedError wraps the *drain.Failure of an earlier attempt.
func newRepeatedError(cause *journal.RollbackCause) error {
	failure := &drain.Failure{
		Workload: kubestate.Workload(cause.Workload), Pod: cause.Pod, Pool: cause.Pool, Reason: cause.Reason,
	}
	return fmt.Errorf("%w, as an earlier run found", failure)
}

// FindRepeatedFailure returns a finding if an earlier rollback keeps request from being attempted again.
func FindRepeatedFailure(
	cache *kubestate.Cache, cluster *container.Cluster, stored *journal.Journal, request DrainRequest,
) (plan.Finding, bool) {
	cause := findRepeatedCause(cache, stored.GetOrCreateEntry(request.Pool), hashConfig(cluster, request))
	if cause == nil || !cause.LostReadyPods {
		return plan.Finding{}, false
	}
	return plan.Finding{
		Workload: request.Pool, Effect: plan.EffectBlocks, Cause: newRepeatedError(cause).Error(),
		Remedy: formatRetryRemedy(cause.Reason),
	}, true
}

func formatRetryRemedy(failureReason string) string {
	if failureReason == drain.ReasonAborted {
		return "run `kubectl poolshift resume`, or change the pool's config or its rotation.token"
	}
	return "change the pool's config, its rotation.token or that workload"
}
