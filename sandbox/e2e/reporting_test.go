package e2e

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
)

var expectNoChangesArgs = []string{"preview", "--expect-no-changes"}

func TestPreviewStatusAndRotationReport(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web").Name
	s.kube.deployApps(append(load.NewNumberedApps(24, databaseApp), frontendApp,
		load.App{Name: "never", Replicas: 1, MaxUnavailable: "0"})...)

	s.setPools(formatWebPool("b", "drain: {downtime: refuse}"))
	rejection := s.pulumi.requirePreviewError("drain.downtime is refuse", "default/db-9:")
	// The only errors are the hook's and Pulumi's summary. Calls that the failure aborted report none.
	errorLines := regexp.MustCompile(`(?m)^ +error: .*`).FindAllString(rejection, -1)
	assert.Len(t, errorLines, 2, rejection)
	assert.Contains(t, errorLines, "    error: preview failed")
	s.setPools(formatWebPool("b", shortDrainTimeout))
	preview := s.pulumi.runPreview()
	_, report, _ := strings.Cut(preview, "Diagnostics:")
	assert.Regexp(t, `(?s)would block.*default/never.*Remedy: relax.*will be down.*1 workload will lose no Ready pod`,
		report)
	assert.Equal(t, []int{24, 0},
		[]int{strings.Count(report, "StatefulSet default/db-"), strings.Count(report, "default/"+frontendApp.Name)})
	t.Log(report)

	// A blocked rotation is visible in the outputs and in a preview after every attempt.
	for range 2 {
		output := s.pulumi.requireUpError("drain.timeout (4s) expired")
		statuses := regexp.MustCompile(`web: \d+/\d+ pods, .*`).FindAllString(output, -1)
		require.NotEmpty(t, statuses)
		requireOutputContains(t, statuses[len(statuses)-1], "default/never: waiting for PodDisruptionBudget")
		assert.LessOrEqual(t, utf8.RuneCountInString(strings.TrimSpace(statuses[len(statuses)-1])), 100)
		assert.True(t, s.pulumi.getOutputs().Pools["web"].Unfinished)
		s.pulumi.requireError(expectNoChangesArgs, "no changes were expected")
	}
	s.kube.runKubectl("delete", "pdb", "never")
	s.setPools(formatWebPool("b"))
	s.cloud.setFault(cloud.DeleteFails, true)
	requireOutputContains(t, s.pulumi.requireUpError("not allowed"), oldPool+" was drained in",
		"Reason: rotation.token changed", "StatefulSet default/db-9, for ")
	s.pulumi.requireError(expectNoChangesArgs, "no changes were expected")
	s.cloud.setFault(cloud.DeleteFails, false)
	s.pulumi.runUp()

	outputs := s.pulumi.getOutputs().Pools["web"]
	lastRotation := outputs.LastRotation
	assert.False(t, outputs.Unfinished)
	assert.Equal(t, oldPool, lastRotation.Pool)
	assert.Equal(t, outputs.Name, lastRotation.Successor)
	assert.Equal(t, "emptied", lastRotation.Outcome)
	assert.Equal(t, 29, lastRotation.Pods)
	assert.Len(t, lastRotation.Down, 24)
	assert.Equal(t, lastRotation, s.kube.getPluginStatus().Handovers[0])
	requireOutputContains(t, s.kube.runKubectl("get", "events", "-n", "kube-system"), "HandoverBegan", "HandoverStopped",
		"PoolEmptied", oldPool+" was drained in")
	s.requireNoChanges()
	s.pulumi.runCommand(expectNoChangesArgs...)
	assert.Equal(t, outputs, s.pulumi.getOutputs().Pools["web"])
}
