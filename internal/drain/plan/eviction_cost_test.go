package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestFailsOnEviction(t *testing.T) {
	const (
		onDisruption     = "onPodConditions: [{type: DisruptionTarget, status: 'True'}]"
		ignoreDisruption = "{action: Ignore, " + onDisruption + "}"
		failUnless42     = "{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}"
	)
	formatJob := func(backoffLimit int, rules ...string) string {
		return fmt.Sprintf("spec: {backoffLimit: %d, podFailurePolicy: {rules: [%s]}}",
			backoffLimit, strings.Join(rules, ", "))
	}
	for _, test := range []struct {
		name, manifest string
		evictionCount  int
		expected       bool
	}{
		{"default backoffLimit", "spec: {}", 1, false},
		{"backoffLimit of 0", "spec: {backoffLimit: 0}", 1, true},
		{"more evictions than backoffLimit", "spec: {backoffLimit: 2}", 3, true},
		{"earlier failures below backoffLimit", "{spec: {backoffLimit: 2}, status: {failed: 1}}", 1, false},
		{"earlier failures at backoffLimit", "{spec: {backoffLimit: 2}, status: {failed: 2}}", 1, true},
		{"backoffLimitPerIndex of 0", "spec: {backoffLimitPerIndex: 0, backoffLimit: 99}", 1, true},
		{"backoffLimitPerIndex of 1", "spec: {backoffLimitPerIndex: 1, backoffLimit: 99}", 1, false},
		{"Ignore on disruption", formatJob(0, ignoreDisruption), 1, false},
		{"FailJob on disruption", formatJob(6, "{action: FailJob, "+onDisruption+"}"), 1, true},
		{"FailJob on all but one exit code", formatJob(6, failUnless42), 1, true},
		{"FailIndex on SIGKILL", formatJob(6, "{action: FailIndex, onExitCodes: {operator: In, values: [137]}}"), 1, true},
		{
			"FailJob on an unrelated exit code",
			formatJob(6, "{action: FailJob, onExitCodes: {operator: In, values: [42]}}"), 1, false,
		},
		{"first matching rule applies", formatJob(6, ignoreDisruption, failUnless42), 1, false},
		{"Ignore on SIGTERM only", formatJob(0, "{action: Ignore, onExitCodes: {operator: In, values: [143]}}"), 1, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			var job batchv1.Job
			require.NoError(t, yaml.UnmarshalStrict([]byte(test.manifest), &job))
			assert.Equal(t, test.expected, failsOnEviction(&job, &corev1.Pod{}, test.evictionCount))
		})
	}
}
