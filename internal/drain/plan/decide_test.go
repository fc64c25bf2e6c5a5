package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// podOption modifies a draining pod.
type podOption func(*Pod)

// parsePods returns one pod for each letter of states: Ready, Starting, Terminating, Detached, U for Ready but not yet
// available, Crashing since before the drain, or Failing since it began. An uppercase letter is a pod on the draining
// pool. Each pod's name is its letter and its index.
func parsePods(states string, options ...podOption) []Pod {
	var pods []Pod
	for i, letter := range states {
		state := strings.ToUpper(string(letter))
		pod := Pod{
			Name: fmt.Sprint(string(letter), i), Ready: strings.ContainsAny(state, "RTDU"), Terminating: state == "T",
			Detached: state == "D", WithinMinReady: state == "U", Broken: state == "C" || state == "F",
		}
		if state == string(letter) {
			pod.DrainingPool = "old"
			for _, applyOption := range options {
				applyOption(&pod)
			}
		}
		pods = append(pods, pod)
	}
	return pods
}

func withPDB(pdb PDB) podOption {
	pdb.Key = "b"
	return func(pod *Pod) { pod.PDBs = append(pod.PDBs, pdb) }
}

func withMaxSurge(maxSurge string) podOption {
	return func(pod *Pod) { pod.Settings.MaxSurge = new(intstr.Parse(maxSurge)) }
}

func withMoveMode(mode kubestate.MoveMode) podOption {
	return func(pod *Pod) { pod.Overrides.Move = mode }
}

func markUnsafe(pod *Pod)        { pod.EvictionCost.UnsafeReason = "is unsafe" }
func markDeferred(pod *Pod)      { pod.DeferredUntil = "the deferral to end" }
func markUnschedulable(pod *Pod) { pod.Unschedulable = true }
func setEvictionError(pod *Pod)  { pod.EvictionError = "denied" }
func enableForce(pod *Pod)       { pod.Settings.Force = true }
func disableSurge(pod *Pod)      { pod.Settings.NoSurge = true }

// formatDecision returns the actions, and then each distinct wait other than waitTermination, prefixed with ! if it
// blocks.
func formatDecision(decision Decision) string {
	var parts []string
	for _, action := range []struct {
		verb string
		pods []Pod
	}{
		{"reattach", decision.Reattach},
		{"evict", decision.Evict},
		{"delete", decision.Delete},
		{"detach", decision.Detach},
		{"delete with node", decision.DeleteWithNode},
		{"request eviction of", decision.RequestEviction},
		{"exclude node of", decision.ExcludeNode},
	} {
		text := action.verb
		for _, pod := range action.pods {
			text += " " + pod.Name
		}
		if len(action.pods) > 0 {
			parts = append(parts, text)
		}
	}
	for _, pending := range decision.Remaining {
		text := pending.WaitingFor
		if pending.Blocks {
			text = "!" + text
		}
		if text != waitTermination && !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "; ")
}

type decideCase struct {
	name     string
	observed Observation
	expected string
}

// runDecideCases raises each case's baseline so that its C pods were broken and its other replicas were healthy.
// noSurgeReason applies to the cases that have none of their own.
func runDecideCases(t *testing.T, noSurgeReason string, cases []decideCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			observed := test.observed
			observed.NoSurgeReason = cmp.Or(observed.NoSurgeReason, noSurgeReason)
			crashingCount := observed.CountPods(func(pod Pod) bool { return strings.EqualFold(pod.Name[:1], "C") })
			observed.Baseline.Broken = max(observed.Baseline.Broken, crashingCount)
			observed.Baseline.Healthy = max(observed.Baseline.Healthy, observed.Replicas-observed.Baseline.Broken)
			assert.Equal(t, test.expected, formatDecision(Decide(observed)))
		})
	}
}

const (
	newPodWait = "a new pod to be available"
	pdbWait    = "PodDisruptionBudget b to allow a disruption"
)

func TestDecideWithSurge(t *testing.T) {
	const adoptionWait = "its ReplicaSet to adopt it again"
	runDecideCases(t, "", []decideCase{
		{
			"workload's maxSurge applies by default",
			Observation{Replicas: 4, MaxSurge: 2, Pods: parsePods("RRRR")},
			"detach R0 R1; " + newPodWait,
		},
		{
			"drain.overlap as a percentage",
			Observation{Replicas: 3, MaxSurge: 1, Pods: parsePods("RRR", withMaxSurge("50%"))},
			"detach R0 R1; " + newPodWait,
		},
		{
			"drain.overlap as a count",
			Observation{Replicas: 3, MaxSurge: 3, Pods: parsePods("RRR", withMaxSurge("1"))},
			"detach R0; " + newPodWait,
		},
		{"waits for a starting replacement", Observation{Replicas: 2, MaxSurge: 1, Pods: parsePods("DRs")}, newPodWait},
		{"waits for minReadySeconds", Observation{Replicas: 2, MaxSurge: 1, Pods: parsePods("DRu")}, newPodWait},
		{"waits for a failing replacement", Observation{Replicas: 2, MaxSurge: 1, Pods: parsePods("DRf")}, newPodWait},
		{
			"available replacement frees the surge slot",
			Observation{Replicas: 2, MaxSurge: 1, Pods: parsePods("DRr")},
			"evict D0; detach R1; " + newPodWait,
		},
		{
			"one eviction for each available replacement",
			Observation{Replicas: 2, MaxSurge: 2, Pods: parsePods("DDrs")},
			"evict D0; " + newPodWait,
		},
		{
			"PDB that requires all pods allows a surge",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", withPDB(PDB{RequiresAllPods: true}))},
			"detach R0; " + newPodWait,
		},
		{
			"waits for the PDB to count the replacement",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("Dr", withPDB(PDB{}))},
			pdbWait,
		},
		{
			"PDB with maxUnavailable 0 blocks",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", withPDB(PDB{ForbidsDisruption: true}))},
			"request eviction of R0; !" + pdbWait,
		},
		{"rollout's extra pods count as surge", Observation{Replicas: 2, MaxSurge: 1, Pods: parsePods("RRs")}, newPodWait},
		{
			"rollout's broken pods do not count as surge",
			Observation{Replicas: 4, MaxSurge: 1, Baseline: Baseline{Healthy: 3, Broken: 2}, Pods: parsePods("DRRccr")},
			"evict D0; detach R1; " + newPodWait,
		},
		{"waits for a scale-up", Observation{Replicas: 3, MaxSurge: 1, Pods: parsePods("Drrs")}, newPodWait},
		{
			"scale-down lowers the baseline",
			Observation{Replicas: 1, MaxSurge: 1, Baseline: Baseline{Healthy: 4}, Pods: parsePods("DDr")},
			"evict D0 D1",
		},
		{
			"reattaches if the workload can no longer surge",
			Observation{Replicas: 1, NoSurgeReason: "x", Pods: parsePods("Ds")},
			"reattach D0; " + adoptionWait,
		},
		{
			"reattaches while the surge is paused",
			Observation{Replicas: 2, MaxSurge: 1, SurgePause: SurgePause{WaitingFor: "x", Blocks: true}, Pods: parsePods("DR")},
			"reattach D0; " + adoptionWait + "; !x",
		},
		{"drain.surge is false", Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", disableSurge)}, "evict R0"},
	})
}

func TestDecideWithoutSurge(t *testing.T) {
	formatWait := func(available, replicas int) string {
		return fmt.Sprintf("a replacement to be Ready, %d of %d so far", available, replicas)
	}
	const (
		otherPodsWait = "its other pods to move first"
		cordonBlocker = "!its replacements to be scheduled off the old nodes: they tolerate the cordon"
	)
	allowsNone := withPDB(PDB{})
	allowsOne, allowsThree := withPDB(PDB{DisruptionsAllowed: 1}), withPDB(PDB{DisruptionsAllowed: 3})
	statefulSet := kubestate.Workload{Kind: kubestate.KindStatefulSet}
	runDecideCases(t, "it cannot surge", []decideCase{
		{
			"evicts a quarter of the replicas",
			Observation{Replicas: 12, Pods: parsePods("RRRRRRRRRRRR")},
			"evict R0 R1 R2; " + formatWait(12, 12),
		},
		{"evicts at least one pod", Observation{Replicas: 2, Pods: parsePods("RR")}, "evict R0; " + formatWait(2, 2)},
		{"waits for a starting replacement", Observation{Replicas: 4, Pods: parsePods("TRRRs")}, formatWait(3, 4)},
		{"waits for a replacement to be created", Observation{Replicas: 4, Pods: parsePods("RRR")}, formatWait(3, 4)},
		{
			"waits for minReadySeconds regardless of the PDB",
			Observation{Replicas: 4, Pods: parsePods("RRRu", allowsOne)},
			formatWait(3, 4),
		},
		{
			"continues once the replacement is Ready",
			Observation{Replicas: 4, Pods: parsePods("TRRRr")},
			"evict R1; " + formatWait(4, 4),
		},
		{"failing replacement stops the evictions", Observation{Replicas: 4, Pods: parsePods("RRRf")}, formatWait(3, 4)},
		{
			"previously broken pod does not stop the evictions",
			Observation{Replicas: 4, Pods: parsePods("RRRc")},
			"evict R0; " + formatWait(3, 4),
		},
		{
			"previously broken pod is evicted last",
			Observation{Replicas: 4, Pods: parsePods("CRRR")},
			"evict R1; " + formatWait(3, 4) + "; " + otherPodsWait,
		},
		{"only Ready replica is kept", Observation{Replicas: 2, Pods: parsePods("RC")}, "evict C1; " + formatWait(1, 2)},
		{
			"broken pods are evicted in batches",
			Observation{Replicas: 8, Pods: parsePods("CCCCssss")},
			"evict C0 C1; " + otherPodsWait,
		},
		{
			"PDB sets the batch size",
			Observation{Replicas: 4, Pods: parsePods("RRRR", allowsThree)},
			"evict R0 R1 R2; " + pdbWait,
		},
		{
			"two PDBs block",
			Observation{Replicas: 1, Pods: parsePods("R", allowsOne, allowsOne)},
			"!all but one of PodDisruptionBudget b and b to stop selecting it: Kubernetes evicts no pod that has two",
		},
		{
			"broken pod is deleted after a denied eviction",
			Observation{Replicas: 1, Pods: parsePods("C", allowsNone, setEvictionError)},
			"delete C0",
		},
		{
			"starting pod is not deleted after a denied eviction",
			Observation{Replicas: 1, Pods: parsePods("S", allowsNone, setEvictionError)},
			"evict S0; the API server to accept its eviction: denied",
		},
		{
			"serial workload evicts one pod regardless of the PDB",
			Observation{Replicas: 3, SerialReason: "x", Pods: parsePods("RRR", allowsThree)},
			"evict R0; " + formatWait(3, 3),
		},
		{
			"serial workload waits for a terminating pod",
			Observation{Replicas: 2, SerialReason: "x", Pods: parsePods("TRr")},
			formatWait(2, 2),
		},
		{
			"broken StatefulSet pod blocks the healthy ones",
			Observation{Workload: statefulSet, Replicas: 3, SerialReason: "x", Pods: parsePods("RRC")},
			"evict C2; !its pod C2 to be Ready",
		},
		{"deferred pods wait", Observation{Replicas: 2, Pods: parsePods("RS", markDeferred)}, "the deferral to end"},
		{
			"pod that is unsafe to evict blocks",
			Observation{Replicas: 1, Pods: parsePods("R", markUnsafe)},
			"!a pod that is unsafe to exit, or for drain.force",
		},
		{"force evicts an unsafe pod", Observation{Replicas: 1, Pods: parsePods("R", markUnsafe, enableForce)}, "evict R0"},
		{
			"replacements that return to the old nodes block",
			Observation{Replicas: 1, ReturnsToOldNodes: true, Pods: parsePods("R")},
			cordonBlocker + " (drain.force deletes them with the nodes)",
		},
		{
			"force deletes a returning pod with its node",
			Observation{Replicas: 1, ReturnsToOldNodes: true, Pods: parsePods("R", enableForce)},
			"delete with node R0",
		},
		{
			"force does not override a returning pod's PDB",
			Observation{Replicas: 1, ReturnsToOldNodes: true, Pods: parsePods("R", enableForce, allowsOne)},
			cordonBlocker + ", and deleting them with the nodes would violate PodDisruptionBudget b",
		},
		{
			"unschedulable pod in a destroy is deleted with its node",
			Observation{Replicas: 1, Pods: parsePods("R", markUnschedulable)},
			"delete with node R0",
		},
	})
}

func TestDecideWithAnnotations(t *testing.T) {
	setParseError := func(pod *Pod) { pod.Overrides.ParseError = "x" }
	runDecideCases(t, "", []decideCase{
		{
			"evict overrides the surge and the eviction cost",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", withMoveMode(kubestate.MoveEvict), markUnsafe)},
			"evict R0",
		},
		{
			"overlap overrides drain.surge",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", withMoveMode(kubestate.MoveSurge), disableSurge)},
			"detach R0; " + newPodWait,
		},
		{
			"wait overrides drain.force",
			Observation{Replicas: 1, Pods: parsePods("R", withMoveMode(kubestate.MoveWait), enableForce)},
			"!the pod to exit, as poolshift.io/move is wait",
		},
		{
			"leave overrides the eviction cost",
			Observation{Replicas: 1, Pods: parsePods("R", withMoveMode(kubestate.MoveLeave), markUnsafe)},
			"delete with node R0",
		},
		{
			"invalid annotation blocks",
			Observation{Replicas: 1, Pods: parsePods("R", setParseError)},
			"!an annotation to be corrected: x",
		},
		{
			"order defers a surge",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("R", markDeferred)},
			"the deferral to end",
		},
	})
}

func TestDecideBlocksOnWebhookThatRejectsOwnPods(t *testing.T) {
	webhook := StartupDependency{Description: "the webhook w", RejectsOwnPods: true}
	runDecideCases(t, "it cannot surge", []decideCase{{
		"single replica with force",
		Observation{Replicas: 1, Dependency: webhook, Pods: parsePods("R", enableForce)},
		"!a second replica: it serves the webhook w, which would reject its replacement while it is down",
	}})
}

func TestDecideForOperators(t *testing.T) {
	strictPDB := withPDB(PDB{ForbidsDisruption: true})
	markRequested := func(pod *Pod) { pod.EvictionRequested = true }
	runDecideCases(t, "", []decideCase{
		{
			"requests one eviction at a time",
			Observation{Replicas: 2, MayMoveItself: true, Pods: parsePods("RR", strictPDB)},
			"request eviction of R0; " + pdbWait,
		},
		{
			"does not repeat a recent request",
			Observation{Replicas: 1, MayMoveItself: true, Pods: parsePods("R", strictPDB, markRequested)},
			pdbWait,
		},
		{
			"requests no eviction while a replica is down",
			Observation{Replicas: 2, MayMoveItself: true, Pods: parsePods("Rs", strictPDB)},
			pdbWait,
		},
	})
}

func TestDecideWithLocalTraffic(t *testing.T) {
	const exclusionWait = "the load balancers to remove its node"
	markLocalTraffic := func(pod *Pod) { pod.ReceivesLocalTraffic, pod.Node = true, "old" }
	runDecideCases(t, "", []decideCase{
		{
			"last pod on a node waits for its exclusion",
			Observation{Replicas: 1, MaxSurge: 1, Pods: parsePods("Dr", markLocalTraffic)},
			"exclude node of D0; " + exclusionWait,
		},
		{
			"other pods on the node do not wait",
			Observation{Replicas: 2, MaxSurge: 2, Pods: parsePods("DDrr", markLocalTraffic)},
			"evict D0; exclude node of D1; " + exclusionWait,
		},
		{
			"workload that has downtime does not wait",
			Observation{Replicas: 1, NoSurgeReason: "x", Pods: parsePods("R", markLocalTraffic)},
			"evict R0",
		},
	})
}
