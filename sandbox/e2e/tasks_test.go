package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
)

// taskCommandPattern matches a shell block, or a workflow's step.
var taskCommandPattern = regexp.MustCompile("(?s)```sh\n(.*?)```|- run: ([^\n]*)")

func TestDocumentedTaskCommands(t *testing.T) {
	t.Parallel()
	s := startStack(t, readStackFile(t, "../../Pulumi.dev.yaml"), withStackName("dev"))
	s.shell.setEnv("PULUMI_SKIP_CONFIRMATIONS", "true")
	s.pulumi.runUp()
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 2})
	require.NoError(t, s.env.Cloud.ResizePool(s.cloud.requirePool("web").Name, 3))
	const workflowTask = "Run from GitHub Actions"
	checks := map[string]func(output string){
		"Upgrade a minor version": func(string) {
			assert.Regexp(t, `^1\.35`, s.cloud.requirePool("web").Version)
			assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
		},
		"Shrink a pool": func(string) { assert.Len(t, s.kube.listNodes(), 2) },
		"Move to Spot":  func(string) { assert.True(t, s.cloud.requirePool("web").Config.Spot) },
		"Rename a pool": func(string) {
			s.cloud.requirePool("frontend")
			assert.Len(t, s.env.Cloud.Pools(), 1)
		},
		"Freeze": func(string) {
			assert.Contains(t, s.cloud.getCluster().MaintenancePolicy.Window.MaintenanceExclusions, "sale")
		},
		"A second cluster":                   func(string) { assert.Len(t, s.env.Cloud.Clusters(), 2) },
		"Use the cluster from another stack": func(output string) { requireNodesReady(t, output) },
		workflowTask: func(string) {
			assert.Equal(t, "ci", s.cloud.requirePool("frontend").Config.Labels["applied-by"],
				"the workflow applies the pending edit")
			for _, event := range s.cloud.takeWrites() {
				assert.Equal(t, []string{cloud.Update, s.cloud.requirePool("frontend").Name}, []string{event.Action, event.Name})
			}
		},
	}
	tasks := strings.Split(string(readFile(t, "../../docs/tasks.md")), "\n## ")[1:]
	require.Len(t, tasks, len(checks))
	// Each task uses the state of the previous one, so the tasks are not subtests.
	for _, task := range tasks {
		title, _, _ := strings.Cut(task, "\n")
		commands := taskCommandPattern.FindStringSubmatch(task)
		require.Contains(t, checks, title)
		if title == workflowTask {
			s.pulumi.runCommand("config", "set", "--stack", "dev", "--path", "poolshift:pools.frontend.labels.applied-by", "ci")
		}
		s.cloud.discardWrites()
		checks[title](s.shell.runCommand("sh", "-ec", commands[1]+commands[2]))
	}
	assertMinReadyPods(t, observer, map[string]int{"app": 2})
}
