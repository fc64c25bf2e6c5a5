package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Pod is one pod of an Observation.
type Pod struct {
	Name, Node string
	UID        types.UID
	// Object belongs to the cache. Decide does not read it.
	Object                     *corev1.Pod
	Ready, Broken, Terminating bool
	OnDeadNode                 bool
	// WithinMinReady says that it is Ready, but has not been for its workload's minReadySeconds.
	WithinMinReady bool
	// Detached says that it has been removed from its ReplicaSet, so that a replacement starts while it still serves.
	Detached bool
	// IsReplacement says that it was created since the drain began, and is not on a draining node.
	IsReplacement bool

	// DrainingPool and the fields after it are set only for a pod on a draining node.
	DrainingPool string
	Settings     Settings
	// NoSpareCapacity is that of its Source.
	NoSpareCapacity bool
	EvictionCost    EvictionCost
	Overrides       kubestate.PodOverrides
	PDBs            []PDB
	// ToleratesCordon says that its replacement may be scheduled on the same pool.
	ToleratesCordon bool
	// ReceivesLocalTraffic says that a load balancer reaches it through its own node, and may still be sending there.
	ReceivesLocalTraffic bool
	// EvictionRequested says that its eviction was requested recently, although its PDB denies that.
	EvictionRequested bool
	// Unschedulable says that its replacement fits on no node, so that it is deleted with its pool.
	Unschedulable bool
	// DeferredUntil says what must happen before it may be moved.
	DeferredUntil string
	// EvictionError is the error of the last attempt to evict it, if any.
	EvictionError string
}

// IsDraining reports whether the pod is on a draining node.
func (p Pod) IsDraining() bool { return p.DrainingPool != "" }

// IsServing reports whether the pod is Ready and not terminating.
func (p Pod) IsServing() bool { return p.Ready && !p.Terminating }

// IsAvailable reports whether the pod has been serving for its workload's minReadySeconds.
func (p Pod) IsAvailable() bool { return p.IsServing() && !p.WithinMinReady }

// IsFailed reports whether the pod is broken and not terminating.
func (p Pod) IsFailed() bool { return p.Broken && !p.Terminating }

// IsHealthy reports whether the pod is serving or starting.
func (p Pod) IsHealthy() bool { return !p.Broken && !p.Terminating }

// IsStarting reports whether the pod is healthy and not Ready yet.
func (p Pod) IsStarting() bool { return p.IsHealthy() && !p.Ready }

// IsTerminating reports whether the pod has been evicted or deleted.
func (p Pod) IsTerminating() bool { return p.Terminating }

// IsSurplus reports whether the pod runs in addition to those that its controller counts.
func (p Pod) IsSurplus() bool { return p.Detached && !p.Terminating }

// IsForced reports whether the pod is evicted regardless of its EvictionCost.
func (p Pod) IsForced() bool { return p.Overrides.Move == kubestate.MoveEvict || p.Settings.Force }

// IsUnscheduled reports whether the scheduler has found no node for the pod.
func (p Pod) IsUnscheduled() bool {
	return p.Node == "" && kubestate.GetUnschedulableMessage(p.Object) != ""
}

// IsWaitingForAffinity reports whether the pod is a replacement that needs a node with a pod which has not moved yet.
func (p Pod) IsWaitingForAffinity() bool {
	return p.IsReplacement && !p.Terminating &&
		strings.Contains(kubestate.GetUnschedulableMessage(p.Object), "match pod affinity")
}

// isBlockedByPDB reports whether the pod's PDB would allow no eviction even if every pod were Ready.
func (p Pod) isBlockedByPDB() bool {
	return p.IsServing() && len(p.PDBs) == 1 && (p.PDBs[0].ForbidsDisruption || p.PDBs[0].RequiresAllPods)
}

// PDB is what a decision needs of a PodDisruptionBudget.
type PDB struct {
	// Key is namespace/name.
	Key             string
	ResourceVersion string
	// DisruptionsAllowed is how many Ready pods may be evicted now.
	DisruptionsAllowed int
	// ForbidsDisruption says that maxUnavailable is 0.
	ForbidsDisruption bool
	// RequiresAllPods says that it would allow no disruption even if every pod were Ready.
	RequiresAllPods bool
}

func newPDB(object *policyv1.PodDisruptionBudget) PDB {
	pdb := PDB{Key: object.Namespace + "/" + object.Name, ResourceVersion: object.ResourceVersion}
	if object.Spec.MaxUnavailable != nil {
		pdb.ForbidsDisruption = resolveIntOrPercent(object.Spec.MaxUnavailable, 100) == 0
	}
	if status := object.Status; status.ObservedGeneration >= object.Generation {
		pdb.DisruptionsAllowed = int(status.DisruptionsAllowed)
		pdb.RequiresAllPods = status.ExpectedPods > 0 && status.DesiredHealthy >= status.ExpectedPods
	}
	return pdb
}

func formatPDBNames(pod Pod) string {
	keys := make([]string, len(pod.PDBs))
	for i, pdb := range pod.PDBs {
		keys[i] = pdb.Key
	}
	slices.Sort(keys)
	return "PodDisruptionBudget " + strings.Join(keys, " and ")
}
