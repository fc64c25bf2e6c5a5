package rollout

import (
	"context"
	"fmt"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/reconciler"
)

// MovePods drains one pool onto another, neither of which is in any program, and deletes neither.
func (s Step) MovePods(ctx context.Context, from, to string, settings plan.Settings) error {
	cluster, err := s.Cloud.GetCluster(ctx)
	if err != nil {
		return err
	}
	for _, pool := range []string{from, to} {
		if capacity.FindPool(cluster.NodePools, pool) == nil {
			return fmt.Errorf("the cluster has no pool %q", pool)
		}
	}
	if from == to {
		return fmt.Errorf("--from and --to are the same pool, %q", from)
	}
	return s.applyDecisions(ctx, Decision{Action: ActionTakeOver, Request: reconciler.DrainRequest{
		Pool: from, Successor: to, Settings: &settings, Reason: "requested with `kubectl poolshift move`",
	}})
}

// RollBackAbortedDrain carries out a requested abort of a drain that no run is working on.
func (s Step) RollBackAbortedDrain(ctx context.Context, entry *journal.Entry) error {
	return s.newReconciler().RollBackAbortedDrain(ctx, entry)
}
