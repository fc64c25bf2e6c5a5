package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestPluginPausesResumesAndAbortsDrain(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	oldPool := s.cloud.requirePool("web").Name
	slowApp := load.App{Name: "slow", Replicas: 8, MaxSurge: "1", Edit: withStartTime("2s")}
	observer := s.kube.deployApps(slowApp, databaseApp)
	countMovedPods := func() int { return observer.Record().Scheduled["slow"] }
	requireOutputContains(t, s.kube.runPlugin("status"), "No pool of this cluster has been drained")

	s.setPools(formatWebPool("b"))
	update := s.pulumi.startUp().waitUntil("a pod moves", func() bool { return countMovedPods() > 0 })
	s.kube.runPlugin("pause")
	update.waitForOutput("as the drain is paused")
	movedBefore := countMovedPods()
	assert.Regexp(t,
		`down +StatefulSet default/db +1 +it has one replica.*Remedy: add a replica.*\noverlaps +Deployment default/slow`,
		s.kube.runPlugin("check", oldPool))
	status := s.kube.getPluginStatus()
	assert.Equal(t, []any{true, true, "rotation.token changed"},
		[]any{status.Run != "" && status.PausedAt != "", status.Unfinished, status.Handovers[0].Why})

	// Once the last replacement is Ready, only the pause keeps the drain from moving another pod. The drain loop runs
	// at least once a second, and a Lease renewal after that interval proves that the process has been running.
	update.waitUntil("the ReplicaSet of slow has all its pods Ready", func() bool {
		return countMatches(s.kube.listPods(), func(pod *corev1.Pod) bool {
			isOwned := pod.Labels["app"] == slowApp.Name && pod.Annotations[detachedAnnotation] == ""
			return isOwned && formatPodStatus(pod) == "Ready"
		}) == slowApp.Replicas
	})
	movedWhenIdle, nextIteration := countMovedPods(), time.Now().Add(time.Second)
	update.waitUntil("the update renews its Lease", func() bool {
		lease := s.kube.getLease()
		return lease != nil && lease.Spec.RenewTime.After(nextIteration)
	})
	assert.Equal(t, movedWhenIdle, countMovedPods(), "no pod moves during the pause")
	assert.LessOrEqual(t, countMovedPods(), movedBefore+1)

	s.kube.runPlugin("resume")
	update.waitUntil("another pod moves", func() bool { return countMovedPods() > movedBefore+1 })
	requireOutputContains(t, s.kube.runPlugin("abort"), "drains aborted")
	update.waitForExit()
	requireOutputContains(t, update.output.String(), "the drain was aborted", "The drain was rolled back")
	assert.False(t, s.kube.isPoolCordoned(oldPool))
	s.pulumi.requireUpError("as an earlier run found", "kubectl poolshift resume")

	// If no update is running, the plugin performs the rollback itself.
	s.kube.runPlugin("resume")
	movedBefore = countMovedPods()
	update = s.pulumi.startUp()
	update.waitUntil("another pod moves", func() bool { return countMovedPods() > movedBefore }).killProcesses()
	s.kube.runPlugin("abort")
	assert.Equal(t, []bool{false, true},
		[]bool{s.kube.isPoolCordoned(oldPool), s.cloud.listPools("web")[0].Autoscaling.Enabled})

	s.kube.runPlugin("resume")
	s.kube.runPlugin("pause")
	s.pulumi.requireUpError("have been paused since")
	s.kube.runPlugin("resume")
	s.setPools(formatWebPool("b", "drain: {overlap: 100%}"))
	s.pulumi.runUp()
	assertMinReadyPods(t, observer, map[string]int{"slow": 8})
	s.kube.assertNoLeftoverChanges()
	assert.False(t, s.kube.getPluginStatus().Unfinished)
	s.kube.runPlugin("pause")
	s.cloud.discardWrites()
	s.setPools(formatWebPool("c"))
	s.pulumi.requireUpError("no pool has been created", "have been paused since")
	output, err := s.shell.tryCommand("kubectl", "poolshift", "check", "wbe")
	require.Error(t, err)
	requireOutputContains(t, output, `error: no node is in a pool "wbe"; the pools are: web-`)
}

var hclBlockPattern = regexp.MustCompile("(?s)```hcl\n(.*?)```")

// The test applies the HCL resources of docs/plugin.md verbatim.
func TestPluginMovesPodsForOpenTofu(t *testing.T) {
	t.Parallel()
	s := startStack(t, testenv.FormatAttachedStackFile(zone, ""))
	dir := s.env.TempPath("tofu")
	require.NoError(t, os.Mkdir(dir, 0o700))
	documented := string(hclBlockPattern.FindSubmatch(readFile(t, "../../docs/plugin.md"))[1])
	resources := strings.Replace(documented, "poolshift move", "poolshift move --soak 0s", 1)
	require.NoError(t, os.WriteFile(dir+"/main.tf", []byte(`terraform {
  required_providers { google = { source = "registry.terraform.io/hashicorp/google" } }
}
provider "google" { project = "sandbox-project" }
variable "cluster" { default = "projects/sandbox-project/locations/`+zone+`/clusters/shared" }
variable "machine_type" {}
`+resources), 0o600))
	runTofuApply := func(machineType string) (string, error) {
		return s.shell.tryCommand("tofu", "-chdir="+dir, "apply", "-auto-approve", "-no-color",
			"-var=machine_type="+machineType)
	}
	s.shell.runCommand("tofu", "-chdir="+dir, "init")
	_, err := runTofuApply("e2-standard-2")
	require.NoError(t, err)
	tracker := s.kube.deployServices(frontendApp)
	s.cloud.discardWrites()

	s.cloud.setFault(cloud.PodsNeverStart, true)
	for range 2 {
		output, err := runTofuApply("e2-standard-4")
		require.Error(t, err)
		requireOutputContains(t, output, "The drain was rolled back")
	}
	assert.Equal(t, []string{"create pool"}, s.cloud.takeLifecycleEvents())
	s.cloud.setFault(cloud.PodsNeverStart, false)
	_, err = runTofuApply("e2-standard-4")
	require.NoError(t, err)
	assert.Equal(t, []string{"delete pool"}, s.cloud.takeLifecycleEvents())
	assertNoEndpointLoss(t, tracker, frontendApp)
	s.kube.assertNoLeftoverChanges()
}
