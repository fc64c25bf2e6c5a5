package plan

import (
	"time"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Baseline is a workload's health before any of its pods was moved. Every later run uses it, so that a pod which one
// run broke does not count as broken beforehand.
type Baseline struct {
	// Healthy counts the pods that were Ready or starting, and Broken counts the others.
	Healthy, Broken int
	// APIVersion is set if the controller is not in the apps group.
	APIVersion string
}

// Baselines are by workload.
type Baselines map[kubestate.Workload]Baseline

// PickStricter combines two baselines of one workload into the stricter one.
func (b Baseline) PickStricter(other Baseline) Baseline {
	return Baseline{max(b.Healthy, other.Healthy), min(b.Broken, other.Broken), max(b.APIVersion, other.APIVersion)}
}

// Merge adds other's workloads to b, with the stricter baseline for those that both have.
func (b Baselines) Merge(other Baselines) {
	for workload, baseline := range other {
		if own, ok := b[workload]; ok {
			baseline = baseline.PickStricter(own)
		}
		b[workload] = baseline
	}
}

// ObserveWithBaseline observes workload while no node is draining.
func (o Observer) ObserveWithBaseline(workload kubestate.Workload, baseline Baseline) Observation {
	observed := o.ObserveWorkload(workload, baseline, nil, time.Now())
	if observed.Replicas == UnknownReplicas {
		observed.Replicas = baseline.Healthy + baseline.Broken
	}
	return observed
}

// MeetsBaseline reports whether workload is as healthy as baseline says that it was.
func (o Observer) MeetsBaseline(workload kubestate.Workload, baseline Baseline) bool {
	return o.ObserveWithBaseline(workload, baseline).CountMissingPods() <= 0
}

// InferUnreadyBaselines returns, for each workload with an unready pod on pool, a baseline in which all its pods were
// healthy. It replaces the baselines of a drain that began without a journal.
func (o Observer) InferUnreadyBaselines(pool string) Baselines {
	baselines := Baselines{}
	for _, pod := range o.Cache.ListPodsIn(kubestate.NewPoolScope(pool)) {
		if kubestate.IsReady(pod) || !kubestate.IsMovable(pod) {
			continue
		}
		if observed := o.ObserveWorkload(o.Cache.GetWorkload(pod), Baseline{}, nil, time.Now()); !observed.RunsToCompletion {
			current := observed.MeasureBaseline()
			baselines[observed.Workload] = Baseline{Healthy: current.Healthy + current.Broken, APIVersion: current.APIVersion}
		}
	}
	return baselines
}

// MeasureOperatorBaselines returns the baselines of the workloads on pool that have an operator, which may move their
// pods as soon as it sees a cordon.
func (o Observer) MeasureOperatorBaselines(pool string) Baselines {
	baselines := Baselines{}
	for _, workload := range o.Cache.ListWorkloadsIn(kubestate.NewPoolScope(pool)) {
		if workload.Kind == kubestate.KindDeployment {
			continue
		}
		if observed := o.ObserveWorkload(workload, Baseline{}, nil, time.Now()); observed.HasOperator {
			baselines[workload] = observed.MeasureBaseline()
		}
	}
	return baselines
}
