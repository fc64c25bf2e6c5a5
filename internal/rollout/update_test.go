package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestListDisruptiveChanges(t *testing.T) {
	noExecute := corev1.Taint{Key: "k", Value: "1", Effect: corev1.TaintEffectNoExecute}
	noSchedule := corev1.Taint{Key: "k", Value: "1", Effect: corev1.TaintEffectNoSchedule}
	current := MutableSettings{Zones: []string{"a", "b"}, Taints: []corev1.Taint{noExecute}}
	for _, test := range []struct {
		name     string
		desired  MutableSettings
		expected []string
	}{
		{"no desired settings", MutableSettings{}, nil},
		{
			"added zone and NoSchedule taint",
			MutableSettings{Zones: []string{"c", "b", "a"}, Taints: []corev1.Taint{noSchedule, noExecute}},
			nil,
		},
		{"removed zone", MutableSettings{Zones: []string{"a"}}, []string{"zones: b is removed"}},
		{
			"changed value of a NoExecute taint",
			MutableSettings{Taints: []corev1.Taint{{Key: "k", Value: "2", Effect: corev1.TaintEffectNoExecute}}},
			[]string{"taints: one with NoExecute is added"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, ListDisruptiveChanges(current, test.desired))
		})
	}
}
