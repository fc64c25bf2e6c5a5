package gke

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/validate"
)

// validateOptions validates a normalized Drain.
func (d Drain) validateOptions() error {
	var problems validate.Problems
	for _, option := range []struct {
		path           string
		value, minimum time.Duration
	}{{"timeout", d.Timeout, time.Second}, {"startTimeout", d.StartTimeout, time.Second}, {"soak", *d.Soak, 0}} {
		if option.value < option.minimum || option.value > 7*24*time.Hour {
			problems.Addf(option.path, "%s is outside %s to 168h", option.value,
				validate.MarkPublic(option.minimum.String()))
		}
	}
	problems.CheckPattern("overlap", d.Overlap, plan.MaxSurgePattern,
		plan.MaxSurgeFormat+"; for none, set drain.surge to false")
	if d.ExtraNodes != nil && !*d.Enabled {
		problems.Addf("extraNodes", "needs drain.enabled")
	}
	if d.Overlap != "" && !*d.Surge {
		problems.Addf("overlap", "has no effect while drain.surge is false")
	}
	return problems.Err()
}

// toSettings translates a normalized Drain for package drain.
func (d Drain) toSettings() plan.Settings {
	settings := plan.Settings{
		Disabled:       !*d.Enabled,
		Force:          d.Force,
		NoSurge:        !*d.Surge,
		Timeout:        metav1.Duration{Duration: d.Timeout},
		StartTimeout:   &metav1.Duration{Duration: d.StartTimeout},
		Soak:           &metav1.Duration{Duration: *d.Soak},
		ExtraNodes:     d.ExtraNodes,
		RefuseDowntime: d.Downtime == DowntimeRefuse,
	}
	if d.Overlap != "" {
		settings.MaxSurge = new(intstr.Parse(strings.ReplaceAll(d.Overlap, " ", "")))
	}
	return settings
}

// isSizedOutsideProvider reports whether the pool has a fixed size but is created with fewer nodes. The provider would
// store the smaller size and later show a diff, so nodeCount is not one of its inputs.
func (s PoolSpec) isSizedOutsideProvider() bool {
	return s.NodeCount != nil && s.Drain.ExtraNodes != nil
}
