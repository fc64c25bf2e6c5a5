package plan

import (
	"fmt"
	"slices"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Decision says what to do with a workload's pods now.
type Decision struct {
	// Evict is applied before Detach, which may use the surge slot that an eviction frees.
	Evict, Detach, Reattach []Pod
	// Delete holds broken pods whose eviction their PDB denies. They serve nothing, so a delete costs no availability.
	Delete []Pod
	// RequestEviction holds pods whose eviction their PDB will deny. An operator may react to the request.
	RequestEviction []Pod
	// ExcludeNode holds pods that can be evicted once their nodes are excluded from the load balancers.
	ExcludeNode []Pod
	// Remaining holds the pods that still keep a pool from being deleted.
	Remaining []PendingPod
	// DeleteWithNode holds the pods that are not moved.
	DeleteWithNode []Pod
}

// ListMovingPods returns the pods whose replacement the decision starts or continues.
func (d Decision) ListMovingPods() []Pod {
	return slices.Concat(d.Evict, d.Detach, d.Delete, d.RequestEviction, d.ExcludeNode)
}

// PendingPod is a pod that is still on a draining node.
type PendingPod struct {
	Pod        Pod
	WaitingFor string
	// Blocks says that the drain itself cannot end the wait.
	Blocks bool
}

const (
	waitTermination = "the pod to stop"
	waitReplacement = "a new pod to be available"
)

// Decide returns the next actions for a workload.
func Decide(observed Observation) Decision {
	d := decider{
		observed: observed, allowedDisruptions: observed.countAllowedDisruptions(),
		surplusPods: -observed.CountMissingPods(), evictionsByPDB: map[string]int{},
	}
	var unready, surging []Pod
	for _, pod := range sortExcludedFirst(observed.Pods) {
		if !pod.IsDraining() {
			continue
		}
		blockedOn, canSurge := findBlocker(observed, pod).waitingFor, observed.CanSurge(pod)
		mustEndSurge := blockedOn != "" || !canSurge || observed.SurgePause.WaitingFor != ""
		switch {
		case pod.Terminating:
			d.addPending(pod, waitTermination)
		case isDeletedWithNode(observed, pod):
			d.decision.DeleteWithNode = append(d.decision.DeleteWithNode, pod)
		case pod.Detached && pod.Ready && mustEndSurge:
			d.decision.Reattach = append(d.decision.Reattach, pod)
			d.addPending(pod, "its ReplicaSet to adopt it again")
		case blockedOn != "":
			d.addBlocked(pod, blockedOn)
		case pod.isBlockedByPDB() && !canSurge:
			d.requestEviction(pod)
		case !pod.Ready:
			unready = append(unready, pod)
		case pod.Detached:
			d.evictDetachedPod(pod)
		case canSurge:
			surging = append(surging, pod)
		default:
			d.evictBeforeReplacement(pod)
		}
	}
	d.evictUnreadyPods(unready)
	d.detachPods(surging)
	return d.decision
}

// sortExcludedFirst puts last the pods that still receive local traffic, as they may be their Service's only backends.
func sortExcludedFirst(pods []Pod) []Pod {
	receivesTraffic := func(pod Pod) bool { return pod.ReceivesLocalTraffic }
	if !slices.ContainsFunc(pods, receivesTraffic) {
		return pods
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(pods), receivesTraffic),
		slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return !pod.ReceivesLocalTraffic }))
}

func isDeletedWithNode(observed Observation, pod Pod) bool {
	violatesPDB := len(pod.PDBs) > 0 && !pod.Broken
	isForcedOut := observed.ReturnsToOldNodes && pod.Settings.Force && !violatesPDB
	return pod.Unschedulable || pod.Overrides.Move == kubestate.MoveLeave || isForcedOut
}

// decider builds a Decision, and counts what it has used of the workload's limits.
type decider struct {
	observed Observation
	decision Decision
	// allowedDisruptions applies without a PDB. surplusPods is how many available pods exceed the baseline.
	allowedDisruptions, surplusPods int
	evictionsByPDB                  map[string]int
}

func (d *decider) addPending(pod Pod, waitingFor string) {
	d.decision.Remaining = append(d.decision.Remaining, PendingPod{pod, waitingFor, false})
}

func (d *decider) addBlocked(pod Pod, waitingFor string) {
	d.decision.Remaining = append(d.decision.Remaining, PendingPod{pod, waitingFor, true})
}

func (d *decider) addEviction(pod Pod) {
	d.decision.Evict = append(d.decision.Evict, pod)
	if pod.EvictionError != "" {
		d.addPending(pod, "the API server to accept its eviction: "+pod.EvictionError)
	} else {
		d.addPending(pod, waitTermination)
	}
}

// requestEviction requests one eviction at a time, and only while the workload meets its baseline.
func (d *decider) requestEviction(pod Pod) {
	isInProgress := func(other Pod) bool { return other.EvictionRequested || other.Terminating }
	if pod.DeferredUntil == "" && len(d.decision.RequestEviction)+len(d.decision.Evict) == 0 &&
		d.observed.CountMissingPods() <= 0 && d.observed.CountPods(isInProgress) == 0 {
		d.decision.RequestEviction = append(d.decision.RequestEviction, pod)
	}
	d.decision.Remaining = append(d.decision.Remaining, PendingPod{pod, formatPDBWait(pod), !d.observed.MayMoveItself})
}

func formatPDBWait(pod Pod) string { return formatPDBNames(pod) + " to allow a disruption" }

// evictReadyPod first has pod's node excluded, if pod is the last that a load balancer reaches through that node.
func (d *decider) evictReadyPod(pod Pod) {
	servesOnNode := func(other Pod) bool { return other.Node == pod.Node && other.IsServing() }
	if pod.ReceivesLocalTraffic && d.observed.GetStage(pod) != StageDowntime &&
		d.observed.CountPods(servesOnNode)-countMatches(d.decision.Evict, servesOnNode) == 1 {
		d.decision.ExcludeNode = append(d.decision.ExcludeNode, pod)
		d.addPending(pod, "the load balancers to remove its node")
	} else {
		d.addEviction(pod)
	}
}

// reserveDisruption takes one disruption from pod's PDB, if it has one. It returns false if the PDB allows none.
func (d *decider) reserveDisruption(pod Pod) bool {
	for _, pdb := range pod.PDBs {
		if pdb.DisruptionsAllowed <= d.evictionsByPDB[pdb.Key] {
			d.addPending(pod, formatPDBWait(pod))
			return false
		}
		d.evictionsByPDB[pdb.Key]++
	}
	return true
}

// detachPods detaches pods from their ReplicaSet, which then starts their replacements.
func (d *decider) detachPods(pods []Pod) {
	observed := d.observed
	// A rollout's own extra pods count against the same limit.
	surgeCount := max(observed.CountPods(Pod.IsSurplus), observed.CountPods(Pod.IsHealthy)-observed.Replicas)
	surgeCount -= countMatches(d.decision.Evict, func(pod Pod) bool { return pod.Detached })
	for _, pod := range pods {
		switch {
		case observed.SurgePause.Blocks:
			d.addBlocked(pod, observed.SurgePause.WaitingFor)
		case observed.SurgePause.WaitingFor != "":
			d.addPending(pod, observed.SurgePause.WaitingFor)
		case pod.DeferredUntil != "":
			d.addPending(pod, pod.DeferredUntil)
		case surgeCount < pod.Settings.getSurgeLimit(observed.MaxSurge, observed.Replicas):
			surgeCount++
			d.decision.Detach = append(d.decision.Detach, pod)
			fallthrough
		default:
			d.addPending(pod, waitReplacement)
		}
	}
}

// evictDetachedPod evicts pod once the workload meets its baseline without it.
func (d *decider) evictDetachedPod(pod Pod) {
	if d.surplusPods <= 0 {
		d.addPending(pod, waitReplacement)
	} else if d.reserveDisruption(pod) {
		d.surplusPods--
		d.evictReadyPod(pod)
	}
}

// evictBeforeReplacement evicts a Ready pod whose replacement can start only afterwards.
func (d *decider) evictBeforeReplacement(pod Pod) {
	switch {
	case pod.DeferredUntil != "":
		d.addPending(pod, pod.DeferredUntil)
	case d.allowedDisruptions <= 0 && !d.isPacedByPDB(pod):
		available := d.observed.CountPods(Pod.IsAvailable)
		d.addPending(pod, fmt.Sprintf("a replacement to be Ready, %d of %d so far", available, d.observed.Replicas))
	case d.reserveDisruption(pod):
		d.allowedDisruptions--
		d.evictReadyPod(pod)
	}
}

// isPacedByPDB reports whether pod's PDB alone limits the evictions. A PDB does not know minReadySeconds.
func (d *decider) isPacedByPDB(pod Pod) bool {
	return len(pod.PDBs) > 0 && d.observed.SerialReason == "" &&
		d.observed.CountPods(Pod.IsServing) <= d.observed.CountPods(Pod.IsAvailable)
}

// evictUnreadyPods moves pods that serve nothing. Without a PDB they move last, since their replacements would count as
// starting, and delay the Ready pods until they had failed again.
func (d *decider) evictUnreadyPods(pods []Pod) {
	observed, isSerial := d.observed, d.observed.SerialReason != ""
	terminatingCount := observed.CountPods(Pod.IsTerminating)
	startingCount := observed.CountPods(func(pod Pod) bool { return !pod.IsDraining() && pod.IsStarting() })
	slots := observed.getMaxUnavailable() - terminatingCount
	mustWaitForOthers := terminatingCount+startingCount > 0 && (isSerial || observed.CountPods(Pod.IsServing) > 0)
	if len(d.decision.Evict) > 0 || mustWaitForOthers {
		slots = 0
	}
	for _, pod := range pods {
		isLimitedByPDB := len(pod.PDBs) > 0 && !isSerial
		switch {
		case pod.EvictionError != "" && pod.Broken:
			d.decision.Delete = append(d.decision.Delete, pod)
			d.addPending(pod, waitTermination)
		case pod.DeferredUntil != "" && !pod.Broken:
			d.addPending(pod, pod.DeferredUntil) // It may be about to serve.
		case slots > 0 || pod.Detached || isLimitedByPDB:
			slots--
			d.addEviction(pod)
		default:
			d.addPending(pod, "its other pods to move first")
		}
	}
}
