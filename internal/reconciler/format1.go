package reconciler

import (
	"encoding/json"
	"slices"

	"github.com/poolshift/poolshift/internal/journal"
)

// autoscalingAnnotation is where format 1, which had no journal, kept a pool's autoscaler settings during a drain.
const autoscalingAnnotation = "poolshift.io/autoscaling"

// migrateFormat1 initializes entry from what a drain in format 1 may have left: the autoscaler's settings on the old
// nodes, and pods that moved to the successor of an earlier run and are not serving.
func migrateFormat1(a *attempt, entry *journal.Entry) {
	pool := a.request.Pool
	for _, node := range a.cluster.Cache.ListNodes(pool) {
		if text := node.Annotations[autoscalingAnnotation]; text != "" {
			if err := json.Unmarshal([]byte(text), &entry.Autoscaling); err != nil {
				a.reconciler.Log.Warnf("the annotation %s on the nodes of %s cannot be read: %v", autoscalingAnnotation, pool, err)
			}
			break
		}
	}
	if owner := a.reconciler.Pools.FindOwner(pool); owner != nil && owner.Stored != pool &&
		slices.Contains(owner.Retired, pool) {
		addMovedWorkloads(entry, a.cluster.Observer.InferUnreadyBaselines(owner.Stored))
	}
}
