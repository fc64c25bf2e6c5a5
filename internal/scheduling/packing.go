package scheduling

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
)

// The limits on the retries of one simulation: the attempts, and the pods scheduled over all of them.
const (
	maxPackingAttempts = 200
	maxPackedPods      = 20000
)

// packPods is first-fit with the most constrained and largest pods first. If some pods do not fit it retries in random
// orders, since the real scheduler's order may succeed.
func packPods(pods []*podInfo, initial *snapshot) Result {
	slices.SortFunc(pods, compareDifficulty)
	best := initial.clone()
	unschedulable := best.schedulePods(pods, func() int { return 0 })
	random := rand.New(rand.NewPCG(1, 1))
	for attempt := 0; len(unschedulable) > 0 && attempt < min(maxPackingAttempts, maxPackedPods/len(pods)); attempt++ {
		if slices.ContainsFunc(unschedulable, initial.hasNoCandidateNode) {
			break
		}
		order := slices.Clone(pods)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		// Every other attempt starts with the pods that did not fit.
		if attempt%2 == 0 {
			others := slices.DeleteFunc(order, func(p *podInfo) bool { return slices.Contains(unschedulable, p) })
			order = slices.Concat(unschedulable, others)
		}
		candidate := initial.clone()
		pending := candidate.schedulePods(order, func() int { return random.IntN(len(candidate.nodes) + 1) })
		if len(pending) < len(unschedulable) {
			best, unschedulable = candidate, pending
		}
	}

	result, reasons := Result{AddedNodes: best.addedNodes}, map[string]string{}
	for _, p := range unschedulable {
		result.UnschedulablePods = append(result.UnschedulablePods, p.pod.UID)
		if name := p.workload.String(); reasons[name] == "" {
			reasons[name] = cmp.Or(p.displacementReason, best.explainUnschedulable(p))
		}
	}
	result.Unschedulable = formatReasons(reasons)
	return result
}

// compareDifficulty sorts constrained pods first, and then by their requests in descending order.
func compareDifficulty(a, b *podInfo) int {
	getConstraintRank := func(p *podInfo) int {
		podRules := len(p.constraints.antiAffinities) + len(p.constraints.spreads)
		return min(1, len(p.volumes)+len(p.pod.Spec.NodeSelector)+podRules+len(p.hostPorts))
	}
	compareRequests := func(x, y resourceRequest) int { return cmp.Compare(x.value, y.value) }
	return cmp.Or(getConstraintRank(b)-getConstraintRank(a), slices.CompareFunc(b.requests, a.requests, compareRequests),
		cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
}

func formatReasons(byWorkload map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(byWorkload)) {
		lines = append(lines, name+": "+byWorkload[name])
	}
	return lines
}
