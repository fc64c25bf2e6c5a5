package journal

import (
	"fmt"
	"strings"
	"time"

	container "google.golang.org/api/container/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Outcome is how the last attempt at a drain ended.
type Outcome string

// The outcomes. A drain with none is in progress, or its run was killed.
const (
	// OutcomeDrained means that the pool was ready to be deleted.
	OutcomeDrained Outcome = "emptied"
	// OutcomeFailed means that the attempt was undone, and that a later run retries.
	OutcomeFailed Outcome = "failed"
	// OutcomeRollingBack means that a replacement has failed, and OutcomeRolledBack that the rollback has finished.
	OutcomeRollingBack Outcome = "going back"
	OutcomeRolledBack  Outcome = "went back"
	// OutcomeShrunk means that some of the pool's nodes were drained and deleted.
	OutcomeShrunk Outcome = "shrank"
	// OutcomeCanceled means that the pool is kept after all.
	OutcomeCanceled Outcome = "withdrawn"
)

// Entry is the drain of one pool, over all its attempts.
type Entry struct {
	// Summary is embedded because the stored JSON has its fields at this level.
	Summary
	// IsRotation says that the successor was created to replace the pool.
	IsRotation bool `json:"rotation,omitempty"`
	// Settings are for the runs after the pool has been removed from the program.
	Settings *DrainSettings `json:"drain,omitempty"`
	// Autoscaling holds the pool's settings while Poolshift has its autoscaler disabled.
	Autoscaling *container.NodePoolAutoscaling `json:"autoscaling,omitempty"`
	// OriginalSizes holds the pool's node count by zone, from before any node was deleted.
	OriginalSizes map[string]int `json:"sizes,omitempty"`
	// MovedWorkloads holds the workloads whose pods have moved, or were about to.
	MovedWorkloads map[Workload]Baseline `json:"left,omitempty"`
	// RollbackCause is set if a replacement failed in the last attempt.
	RollbackCause *RollbackCause `json:"verdict,omitempty"`
	// TemporaryCordons names other pools that are cordoned only until the rollback has finished.
	TemporaryCordons []string `json:"fenced,omitempty"`
	// Quarantined says that pods have failed on this pool, and that it is kept cordoned with its autoscaler disabled.
	Quarantined bool `json:"closed,omitempty"`
}

// SetOutcome ends the current attempt.
func (e *Entry) SetOutcome(outcome Outcome) {
	e.Outcome, e.EndedAt = outcome, time.Now().UTC().Truncate(time.Second)
}

// RollbackCause says which workload failed on which pool.
type RollbackCause struct {
	Workload Workload `json:"workload,omitzero"`
	Pod      string   `json:"pod"`
	Pool     string   `json:"pool,omitempty"`
	Reason   string   `json:"reason"`
	// LostReadyPods says that some workload fell below its baseline, so that another attempt would cost availability.
	LostReadyPods bool `json:"harmed,omitempty"`
	// ConfigHash and Revision are digests of the config and of the workload. A change in either allows another attempt.
	ConfigHash string `json:"circumstances"`
	Revision   string `json:"revision,omitempty"`
}

// Baseline is the stored form of plan.Baseline.
type Baseline struct {
	Healthy    int    `json:"healthy"`
	Broken     int    `json:"broken,omitempty"`
	APIVersion string `json:"apiVersion,omitempty"`
}

// DrainSettings is the stored form of plan.Settings. The conversion compiles only while they have the same fields.
type DrainSettings struct {
	Disabled       bool                `json:"disabled,omitempty"`
	Timeout        metav1.Duration     `json:"timeout"`
	Force          bool                `json:"force,omitempty"`
	NoSurge        bool                `json:"noSurge,omitempty"`
	MaxSurge       *intstr.IntOrString `json:"overlap,omitempty"`
	StartTimeout   *metav1.Duration    `json:"startTimeout,omitempty"`
	Soak           *metav1.Duration    `json:"soak,omitempty"`
	ExtraNodes     *int                `json:"extraNodes,omitempty"`
	RefuseDowntime bool                `json:"refuseDowntime,omitempty"`
}

// Workload is the stored form of kubestate.Workload: the text "Kind namespace/name".
type Workload struct{ Namespace, Kind, Name string }

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// MarshalText lets a Workload be a key in JSON.
func (w Workload) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads what String writes.
func (w *Workload) UnmarshalText(text []byte) error {
	kind, rest, _ := strings.Cut(string(text), " ")
	namespace, name, ok := strings.Cut(rest, "/")
	if !ok {
		return fmt.Errorf(`workload %q is not of the form "Kind namespace/name"`, text)
	}
	*w = Workload{namespace, kind, name}
	return nil
}
