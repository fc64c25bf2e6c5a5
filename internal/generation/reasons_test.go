package generation

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRotationReasonsRedactSecretValues(t *testing.T) {
	in := DecisionInput{Inspection: InspectionResult{
		Reasons: []string{"taints: k with NoExecute is added", "taints: l with NoExecute is added"},
	}}
	redacted := []string{"taints changed", "sysctls.a changed"}
	newGeneration := func(value string, isSecret bool) Generation {
		return Generation{Hash: value, Summary: map[string]string{"sysctls.a": value}, MayBeSecret: isSecret}
	}
	for _, test := range []struct {
		name                     string
		oldIsSecret, newIsSecret bool
		expected                 []string
	}{
		{"both values are secret", true, true, redacted},
		{"only the new value is secret", false, true, redacted},
		{"only the old value is secret", true, false, redacted},
		{"neither value is secret", false, false, append(in.Inspection.Reasons, "sysctls.a: old -> new")},
	} {
		t.Run(test.name, func(t *testing.T) {
			active, desired := newGeneration("old", test.oldIsSecret), newGeneration("new", test.newIsSecret)
			assert.Equal(t, test.expected, in.listRotationReasons(active, desired))
		})
	}
}
