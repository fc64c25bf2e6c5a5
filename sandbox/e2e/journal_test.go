package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// A slow start is not a failure, so each update times out with the workload below its replica count.
func TestJournalKeepsBaselinesAcrossUpdates(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a", "drain: {timeout: 4s, surge: false}"))
	oldPool := s.cloud.requirePool("web").Name
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 12})
	// The pods that the ReplicaSet creates from now on take an hour to start.
	s.kube.runKubectl("rollout", "pause", "deployment", "app")
	s.kube.runKubectl("patch", strings.TrimSpace(s.kube.runKubectl("get", "replicaset", "-o", "name")), "-p",
		`{"spec":{"template":{"metadata":{"annotations":{"`+kube.StartAnnotation+`":"1h"}}}}}`)

	// After the key is renamed, the first update reads the old pool's settings from its ready marker, and later updates
	// from the journal.
	s.setPools("renamed: {machineType: e2-standard-4, nodeCount: 2}")
	for range 2 {
		s.pulumi.requireUpError("drain.timeout (4s) expired", "9 of 12 so far")
	}
	assertMinReadyPods(t, observer, map[string]int{"app": 9})

	// The old pool is empty, but is kept until the moved pods are Ready.
	s.kube.runKubectl("cordon", "-l", "cloud.google.com/gke-nodepool="+oldPool)
	s.kube.runKubectl("delete", "pods", "--all")
	s.pulumi.requireUpError("Deployment default/app: waiting for the moved pods to be Ready, 0 of 12")
	assert.Equal(t, oldPool, s.cloud.requirePool("web").Name)
	journal := s.kube.runKubectl("-n", "kube-system", "get", "configmap", "poolshift", "-o",
		`jsonpath={.data.journal\.json}`)
	requireOutputContains(t, journal, `"Deployment default/app":{"healthy":12}`)
}

func TestLeaseSerializesDrainsOfTwoStacks(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	writeSecondConfig := func(token string) {
		config := strings.Replace(testenv.FormatAttachedStackFile(zone, formatWebPool(token, "drain: {soak: 0s}")), "{web:",
			"{jobs:", 1)
		s.shell.writeFile("Pulumi.second.yaml", []byte(config+"  gcp:project: "+testenv.DefaultProject+"\n"))
	}
	s.pulumi.runCommand("stack", "init", "second", "--no-select")
	writeSecondConfig("a")
	s.pulumi.runUp("--stack", "second")
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 8, Recreate: true},
		load.App{Name: "held", Replicas: 4, MaxUnavailable: "0"})

	s.setPools(formatWebPool("b"))
	writeSecondConfig("b")
	updates := []*backgroundUpdate{s.pulumi.startUp(), s.pulumi.startUp("--stack", "second")}
	waitUntil(t, "one update waits for the other's Lease", func() bool {
		return strings.Contains(updates[0].output.String()+updates[1].output.String(), "to finish moving pods")
	})
	s.kube.runKubectl("delete", "pdb", "held")
	for _, update := range updates {
		update.requireSuccess()
	}
	assert.Len(t, s.env.Cloud.Pools(), 2)
	assertMinReadyPods(t, observer, map[string]int{"app": 7, "held": 4})
	s.kube.assertNoLeftoverChanges()
}

func TestDrainHandlesTokenExpiryAndControlPlaneOutage(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.kube.deployApps(load.App{Name: "app", Replicas: 2, MaxUnavailable: "0"})
	s.setPools(formatWebPool("b"))

	// The drain reserves the last five minutes of its token's lifetime for restoring the old pool. The remainder
	// must be long enough for the update to start the drain on a loaded machine.
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", s.env.Cloud.IssueAdminToken(time.Now().Add(5*time.Minute+45*time.Second)))
	s.pulumi.requireUpError("cannot be renewed", "is kept, and is schedulable again")
	assert.True(t, s.cloud.listPools("web")[0].Autoscaling.Enabled)
	s.kube.assertNoLeftoverChanges()

	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", cloud.AdminToken)
	update := s.pulumi.startUp().waitUntil("a node is cordoned", s.kube.hasCordonedNode)
	s.cloud.setFault(cloud.ControlPlaneAway, true)
	update.waitForOutput("waiting for the control plane to respond")
	pdbs := s.kube.getClient().PolicyV1().PodDisruptionBudgets(load.Namespace)
	require.NoError(t, pdbs.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	s.cloud.setFault(cloud.ControlPlaneAway, false)
	update.requireSuccess()
	s.cloud.requirePool("web")
	s.kube.assertNoLeftoverChanges()
}
