// Package plan decides how each workload moves off draining nodes. It observes a workload in a kubestate.Cache, decides
// what to do with each pod, orders the workloads, and formats the reasons. It makes no API call.
package plan

import (
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Settings say how a pool's pods are moved. They are a stored format, in a pool's ready marker: add fields, never
// change them, and let a missing field mean its default. journal.DrainSettings has the same fields.
type Settings struct {
	// Disabled lets GKE kill the pods with the pool.
	Disabled bool            `json:"disabled,omitempty"`
	Timeout  metav1.Duration `json:"timeout"`
	// Force also moves pods that have work in progress or no controller, or are marked not safe to evict. It never
	// overrides a PodDisruptionBudget.
	Force bool `json:"force,omitempty"`
	// NoSurge forbids starting a replacement before the old pod has stopped.
	NoSurge bool `json:"noSurge,omitempty"`
	// MaxSurge is how many extra pods of one workload may run. If it is nil, the workload's own maxSurge applies.
	MaxSurge *intstr.IntOrString `json:"overlap,omitempty"`
	// StartTimeout is how long a replacement may take to be Ready, and Soak is how long the moved pods are watched.
	StartTimeout *metav1.Duration `json:"startTimeout,omitempty"`
	Soak         *metav1.Duration `json:"soak,omitempty"`
	// ExtraNodes limits the nodes beyond the pool's size. If it is nil, there is no limit.
	ExtraNodes *int `json:"extraNodes,omitempty"`
	// RefuseDowntime forbids stopping any workload's last pod.
	RefuseDowntime bool `json:"refuseDowntime,omitempty"`
}

// MaxSurgePattern matches the text form of Settings.MaxSurge.
var MaxSurgePattern = regexp.MustCompile(`^([1-9][0-9]{0,3}|([1-9][0-9]?|100) ?%)$`)

// MaxSurgeFormat describes MaxSurgePattern.
const MaxSurgeFormat = "a count from 1 to 9999 or a percentage from 1% to 100%"

// The defaults of missing fields.
const (
	DefaultStartTimeout = 10 * time.Minute
	DefaultSoak         = 2 * time.Minute
)

// DefaultSettings apply to a pool whose own are not known.
var DefaultSettings = Settings{Timeout: metav1.Duration{Duration: time.Hour}}

// GetStartTimeout returns StartTimeout or its default.
func (s Settings) GetStartTimeout() time.Duration {
	return ptr.Deref(s.StartTimeout, metav1.Duration{Duration: DefaultStartTimeout}).Duration
}

// GetSoak returns Soak or its default.
func (s Settings) GetSoak() time.Duration {
	return ptr.Deref(s.Soak, metav1.Duration{Duration: DefaultSoak}).Duration
}

func (s Settings) getSurgeLimit(workloadMaxSurge, replicas int) int {
	if s.MaxSurge == nil {
		return workloadMaxSurge
	}
	return max(1, resolveIntOrPercent(s.MaxSurge, replicas))
}

// resolveIntOrPercent rounds a percentage up, as Kubernetes does for maxSurge.
func resolveIntOrPercent(limit *intstr.IntOrString, total int) int {
	value, _ := intstr.GetScaledValueFromIntOrPercent(limit, total, true) // An invalid limit gives 0.
	return value
}
