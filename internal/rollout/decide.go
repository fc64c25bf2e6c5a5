package rollout

import (
	"fmt"
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/reconciler"
	"github.com/poolshift/poolshift/internal/validate"
)

// Action is what to do with one pool.
type Action string

// The actions.
const (
	// ActionSkip does nothing, apart from logging the message, if any, as a warning.
	ActionSkip Action = "skip"
	// ActionReject fails the step with the message.
	ActionReject Action = "reject"
	// ActionDrain drains the pool, which Pulumi then deletes.
	ActionDrain Action = "drain"
	// ActionTakeOver drains a pool of another owner, and leaves it for them to delete.
	ActionTakeOver Action = "take over"
	// ActionDelete drains and deletes a pool without Pulumi. The message describes the pool.
	ActionDelete Action = "delete"
	// ActionTryDelete is ActionDelete where a failure only warns, as a later step of the run retries. With
	// drain.extraNodes it fails the step, since the new pool would exceed that limit.
	ActionTryDelete Action = "try to delete"
	// ActionRestore undoes what an interrupted run did to a pool that is kept after all.
	ActionRestore Action = "restore"
)

// Decision is an Action on the pool of Request.
type Decision struct {
	Action  Action
	Request reconciler.DrainRequest
	Message string
}

const orphanDescription = "which a failed create left outside Pulumi's state"

func newSkip(pool string) Decision {
	return Decision{ActionSkip, reconciler.DrainRequest{Pool: pool}, ""}
}

func newRejection(pool, format string, args ...any) Decision {
	return Decision{ActionReject, reconciler.DrainRequest{Pool: pool}, fmt.Sprintf(format, args...)}
}

// Deletion describes a pool that Pulumi is about to delete, as its state has it.
type Deletion struct {
	Pool string
	// Pulumi calls delete hooks before it applies these two options.
	Retained, Protected bool
	// InOwnCluster says that the cluster is in the same stack.
	InOwnCluster bool
	// Drain holds the settings of the pool's last update, if Pulumi's state still has them.
	Drain *plan.Settings
	// DeleteFirstCause says why Pulumi would delete a pool before it has created the next.
	DeleteFirstCause string
}

// decideDelete decides what happens before Pulumi deletes a pool.
func decideDelete(in Intent, d Deletion) Decision {
	owner := in.Pools.FindOwner(d.Pool)
	switch {
	case d.Retained || in.deletesClusterWithPool(d, owner):
		return newSkip(d.Pool)
	case d.Protected && (owner == nil || in.Destroy):
		// This is not left to Pulumi, which with --ignore-protect would delete the pool with its pods on it.
		return newRejection(d.Pool, "%s is protected, so it is kept and is not drained; unprotect it to delete it", d.Pool)
	case owner == nil:
		return Decision{Action: ActionDrain, Request: in.newDrainRequest(d.Pool, "", d.Drain)}
	case in.Destroy:
		return Decision{Action: ActionDrain, Request: in.newDrainRequest(d.Pool, "", &owner.Drain)}
	case !owner.Registered || owner.Name == d.Pool:
		return newRejection(d.Pool, "%s would be deleted before its successor exists, so it is kept. %s",
			d.Pool, d.DeleteFirstCause)
	case in.Preview && owner.IsNew:
		return newSkip(d.Pool) // The check before the successor's create has logged the preview.
	}
	request := in.newDrainRequest(d.Pool, owner.Name, &owner.Drain)
	request.IsRotation = owner.Name != ""
	return Decision{Action: ActionDrain, Request: request}
}

// deletesClusterWithPool reports whether the pool's cluster is deleted too, so that its pods cannot move anywhere.
func (in Intent) deletesClusterWithPool(d Deletion, owner *Pool) bool {
	if in.Destroy {
		// A destroy that keeps one of the program's pools is targeted, and cannot delete the cluster under that pool.
		return d.InOwnCluster && !slices.ContainsFunc(in.Pools, func(p Pool) bool { return p.HasReadyMarker })
	}
	// The cluster's guard reports the deletion, but only once. If that run then failed, the guard is gone, and the only
	// evidence is that the program no longer has the cluster.
	isUndeclared := d.InOwnCluster && owner == nil && !in.Declared
	return in.DeletesCluster || isUndeclared
}

// decideCreate decides what happens before Pulumi creates a generation of p, given the pools that GKE has.
func decideCreate(in Intent, p Pool, pools []*container.NodePool) []Decision {
	if !p.IsNew && capacity.FindPool(pools, p.Name) != nil && !in.DeletesCluster {
		return []Decision{
			newRejection(p.Name, "%s would be replaced under its own name; to rotate it, set a new rotation.token", p.Name),
		}
	}
	if rejection, rejected := checkTakeover(in, p, pools); rejected {
		return []Decision{rejection}
	}
	var decisions []Decision
	for _, name := range p.Orphaned {
		// A failed pool is deleted first, as it holds quota and addresses that the new one needs. A healthy one may have
		// pods, and is left to decideFollowUp, but a preview may not get that far.
		if pool := capacity.FindPool(pools, name); pool != nil && (capacity.IsFailed(pool) || in.Preview) {
			// The run's new pools do not exist yet, so no pod is forced off this one.
			settings := p.Drain
			settings.Force = false
			request := in.newDrainRequest(name, "", &settings)
			request.NewPools = nil
			decisions = append(decisions, Decision{ActionTryDelete, request, orphanDescription})
		}
	}
	return decisions
}

// decideUnfinishedRotation decides what is deleted before p's next generation is created while an earlier rotation is
// unfinished, so that three never exist at once. outcomes are those that the journal has for the pools that exist.
func decideUnfinishedRotation(in Intent, p Pool, outcomes map[string]journal.Outcome) (decisions []Decision) {
	if !slices.Contains(p.Retired, p.Stored) {
		return nil // It has failed, or is retained.
	}
	addDeletion := func(pool, target, description string) {
		request := in.newDrainRequest(pool, target, &p.Drain)
		request.NewPools, request.OtherDrains = nil, nil
		decisions = append(decisions, Decision{ActionTryDelete, request, description})
	}
	original := ""
	for _, name := range p.Retired {
		switch outcome, unfinished := outcomes[name]; {
		case name == p.Stored || !unfinished:
		case outcome == journal.OutcomeDrained:
			addDeletion(name, p.Stored, "which an earlier rotation drained but did not delete")
		case original == "":
			original = name
		}
	}
	if original != "" {
		addDeletion(p.Stored, original, "which an unfinished rotation created to replace "+original)
	}
	return decisions
}

// decideDependencies decides which pools of p.After must be deleted before p's new generation is created. outcomes are
// as for decideUnfinishedRotation.
func decideDependencies(
	in Intent, p Pool, pools []*container.NodePool, outcomes map[string]journal.Outcome,
) (decisions []Decision) {
	for _, dependency := range in.Pools {
		if !slices.Contains(p.After, dependency.Name) {
			continue
		}
		for _, name := range dependency.Retired {
			// An older generation that has no journal entry may have been removed from the state.
			_, hasEntry := outcomes[name]
			isReplacedNow := dependency.IsNew && name == dependency.Stored
			if capacity.FindPool(pools, name) != nil && (hasEntry || isReplacedNow) {
				request := in.newDrainRequest(name, dependency.Name, &dependency.Drain)
				request.IsRotation = true
				description := "which must be deleted before " + p.Name + " is created"
				decisions = append(decisions, Decision{ActionDelete, request, description})
			}
		}
	}
	return decisions
}

// NeedsFollowUp reports whether Step.FollowUp could find anything to do for p. If not, a run need not call GKE.
func NeedsFollowUp(p Pool) bool {
	return wasInterrupted(p) || len(listRemainingOrphans(p)) > 0 || p.Replaces != "" || p.NeedsResize
}

// wasInterrupted reports whether an earlier run was deleting or shrinking p, which is now kept as it is.
func wasInterrupted(p Pool) bool {
	return !p.IsNew && p.Stored != "" && (!p.HasReadyMarker || p.HasUnfinishedShrink) && !p.Drain.Disabled
}

func listRemainingOrphans(p Pool) []string {
	return slices.DeleteFunc(slices.Clone(p.Orphaned), func(name string) bool {
		return slices.Contains(p.DeletedOrphans, name)
	})
}

// decideFollowUp decides what remains to be done once p's generation exists, given the pools that GKE has.
func decideFollowUp(in Intent, p Pool, pools []*container.NodePool) (decisions []Decision) {
	if p.Name == "" || in.Preview && p.IsNew {
		return nil // The check before the create has logged the preview.
	}
	if rejection, rejected := checkTakeover(in, p, pools); rejected {
		return []Decision{rejection}
	}
	// A failed takeover also leaves the pool without a ready marker, and uncordons it by itself when it retries.
	if wasInterrupted(p) && !in.Preview && p.Replaces == "" {
		decisions = append(decisions, Decision{Action: ActionRestore, Request: reconciler.DrainRequest{Pool: p.Name}})
	}
	for _, name := range listRemainingOrphans(p) {
		if capacity.FindPool(pools, name) != nil {
			decisions = append(decisions, Decision{ActionDelete, in.newDrainRequest(name, p.Name, &p.Drain), orphanDescription})
		}
	}
	if p.Replaces != "" {
		request := in.newDrainRequest(p.Replaces, p.Name, &p.Drain)
		decisions = append(decisions, Decision{Action: ActionTakeOver, Request: request})
	}
	return decisions
}

func checkTakeover(in Intent, p Pool, pools []*container.NodePool) (rejection Decision, rejected bool) {
	switch {
	case p.Replaces == "":
		return Decision{}, false
	case slices.ContainsFunc(in.Pools, func(own Pool) bool { return own.Name == p.Replaces }):
		return newRejection(p.Replaces, "replaces: %s is one of this program's own pools", p.Replaces), true
	case capacity.FindPool(pools, p.Replaces) != nil:
		return Decision{}, false
	case len(pools) == 0:
		return newRejection(p.Replaces, "replaces: the cluster has no pool %q", p.Replaces), true
	}
	names := make([]string, len(pools))
	for i, pool := range pools {
		names[i] = pool.Name
	}
	nearest, _ := validate.FindNearestName(p.Replaces, names)
	return newRejection(p.Replaces, "replaces: the cluster has no pool %q; did you mean %q?", p.Replaces, nearest), true
}

// decideOrphanCleanup decides about a generation that is outside Pulumi's state when the record that names it is
// deleted. That record is the last proof that Poolshift created the pool. pool is nil if GKE has none of that name.
func decideOrphanCleanup(in Intent, name string, isOrphaned bool, pool *container.NodePool) Decision {
	switch {
	case pool == nil:
		return newSkip(name)
	case !isOrphaned && !capacity.IsFailed(pool):
		return Decision{ActionSkip, reconciler.DrainRequest{Pool: name}, fmt.Sprintf(
			"pool %s is not in Pulumi's state but is healthy, and may belong to another owner now, so it is kept", name)}
	}
	return Decision{ActionDelete, in.newDrainRequest(name, "", new(plan.DefaultSettings)), orphanDescription}
}
