package gkepolicy

import "slices"

// DrainRecord lists the drains of one pool's last rotation. It is a stored format.
type DrainRecord struct {
	// Successor is the generation that receives the pods.
	Successor string `json:"pool"`
	// Predecessors are the generations to drain.
	Predecessors []string `json:"from,omitempty"`
	// RetryCount is incremented by each update that finds the rotation unfinished, so that a preview shows a change.
	RetryCount int `json:"tries,omitempty"`
}

// DrainRequest is the input of PlanDrains, for one pool.
type DrainRequest struct {
	// Name is the generation that should be active, and IsNew is true if this update creates it.
	Name  string
	IsNew bool
	// StoredName is the generation that was in Pulumi's state when the update began, if any.
	StoredName string
	// Retired are the generations that have been replaced and may still exist.
	Retired []string
	// Previous is the record that the previous update stored, and WasUnfinished is true if its drains failed.
	Previous      DrainRecord
	WasUnfinished bool
}

// DrainPlan is the result of PlanDrains.
type DrainPlan struct {
	// Record is the record to store.
	Record DrainRecord
	// Due are the generations that this update must drain.
	Due []string
	// ChangesReport is true if the update may change the pool's rotation report, which a preview then cannot know.
	ChangesReport bool
}

// PlanDrains decides which of a pool's generations this update drains. It calls listPools, which returns the names of
// the cluster's pools, only if the previous record has predecessors and is for the current generation.
func PlanDrains(request DrainRequest, listPools func() ([]string, error)) (DrainPlan, error) {
	record := request.Previous
	if request.IsNew || record.Successor != request.Name {
		due := selectPredecessors(request)
		return DrainPlan{
			Record: DrainRecord{Successor: request.Name, Predecessors: due}, Due: due, ChangesReport: len(due) > 0,
		}, nil
	}
	plan := DrainPlan{Record: record}
	if len(record.Predecessors) == 0 {
		return plan, nil
	}
	existing, err := listPools()
	if err != nil {
		return DrainPlan{}, err
	}
	// A drained pool still exists if its deletion failed.
	hasUndeletedPool := slices.ContainsFunc(record.Predecessors, func(name string) bool {
		return slices.Contains(existing, name)
	})
	if request.WasUnfinished || hasUndeletedPool {
		plan.ChangesReport = true
		plan.Record.RetryCount++
	}
	if request.WasUnfinished {
		plan.Due = record.Predecessors
	}
	return plan, nil
}

// selectPredecessors returns the retired generations that are known to have been active last, or whose drain failed.
// An older one is not drained, because the user may have removed it from Pulumi's state in order to keep it.
func selectPredecessors(request DrainRequest) []string {
	names := []string{request.Previous.Successor}
	if request.IsNew {
		names = append(names, request.StoredName)
	}
	if request.WasUnfinished {
		names = append(names, request.Previous.Predecessors...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(request.Retired, name) })
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
