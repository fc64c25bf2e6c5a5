package rollout_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

// slowStart keeps pods from starting. With a long drain.startTimeout that is no failure, so a run ends at
// drain.timeout, with the workload still down.
var slowStart = faults{podFailure: fake.PodFailure{Reason: "ContainerCreating"}}

func TestPoolIsKeptWhileMovedWorkloadIsDown(t *testing.T) {
	for _, test := range []struct {
		name       string
		kind       fake.Kind
		fixCluster func(*fake.Cluster)
	}{
		{"StatefulSet that recovers", fake.StatefulSet, (*fake.Cluster).ClearPodFailures},
		{"custom resource that is deleted", fake.CustomResource, func(c *fake.Cluster) { c.DeleteCustomResource("db") }},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				oldPool := env.cluster.ListPools()[0].Name
				env.deployApps(fake.App{Name: "db", Kind: test.kind, Replicas: 1})
				stack.tokens["web"], stack.settings.StartTimeout.Duration = "second", 24*time.Hour
				for range 3 {
					require.ErrorContains(t, stack.runUpdate(slowStart),
						string(test.kind)+" default/db: waiting for the moved pods to be Ready, 0 of 1")
					time.Sleep(time.Hour)
				}
				stored, err := journal.Read(t.Context(), fake.NewClient(env.cluster).Kubernetes())
				require.NoError(t, err)
				assert.Equal(t, journal.OutcomeFailed, stored.Entries[oldPool].Outcome)
				assert.Len(t, stored.Entries[oldPool].MovedWorkloads, 1)

				test.fixCluster(env.cluster)
				require.NoError(t, stack.runUpdate(faults{}))
				env.assertConverged(stack)
			})
		})
	}
}

func TestRetriesAddNoDisruption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(fake.App{Name: "app", Kind: fake.CustomResource, Replicas: 12})
		stack.settings.StartTimeout.Duration = 24 * time.Hour
		stack.tokens = map[string]string{"renamed": "first"}
		for range 5 {
			require.ErrorContains(t, stack.runUpdate(slowStart), timeoutMessage)
			assert.Equal(t, 9, env.cluster.CountReadyPods("app"))
			time.Sleep(time.Hour)
		}
	})
}

func TestBaselineIsKeptWhenPoolRemovalIsReverted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(fake.App{Name: "app", Kind: fake.CustomResource, Replicas: 12})
		stack.settings.StartTimeout.Duration = 24 * time.Hour
		require.NoError(t, stack.runUpdate(faults{}))
		originalToken := stack.tokens["web"]
		for range 3 {
			stack.tokens = map[string]string{"renamed": "first"}
			require.ErrorContains(t, stack.runUpdate(slowStart), timeoutMessage)
			stack.tokens["web"] = originalToken
			require.NoError(t, stack.runUpdate(slowStart))
			assert.Equal(t, 9, env.cluster.CountReadyPods("app"))
			time.Sleep(time.Hour)
		}
	})
}

func TestRemovedPoolKeepsDrainSettingsAfterKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web", "jobs")
		env.deployApps(fake.App{Name: "app", Kind: fake.StatefulSet, Replicas: 4, MaxUnavailable: new(0)})
		delete(stack.tokens, "jobs")
		// Each run is killed one call later, until one has deleted the ready marker, which holds the settings.
		for callNumber := 1; stack.state["jobs"].readyMarker != nil; callNumber++ {
			require.ErrorIs(t, stack.runUpdate(faults{killAtCall: callNumber}), fake.ErrKilled)
		}
		require.ErrorContains(t, stack.runUpdate(faults{}), timeoutMessage)
	})
}

func TestConcurrentStacksShareDisruptionLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stacks := []*testStack{env.createStack("web"), env.createStack("jobs")}
		env.deployApps(fake.App{Name: "app", Kind: fake.CustomResource, Replicas: 8})
		var runs sync.WaitGroup
		for _, stack := range stacks {
			stack.tokens[stack.name] = "second"
			runs.Go(func() { assert.NoError(t, stack.runUpdate(faults{})) })
		}
		runs.Wait()
		assert.Regexp(t, `waiting for the run \w+ to finish moving pods`, env.log.String())
		env.assertConverged(stacks...)
	})
}

func TestUnreadableJournalStopsDrain(t *testing.T) {
	for _, test := range []struct{ name, document, expectedError string }{
		{"later version", `{"version": 2, "handovers": []}`, "a later Poolshift"},
		{"invalid JSON", `{"version": 1,`, "is corrupt"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(fake.App{Name: "app", Kind: fake.Deployment, Replicas: 2})
				_, err := fake.NewClient(env.cluster).Kubernetes().Put(t.Context(), kube.ConfigMaps, &corev1.ConfigMap{
					Namespace: "kube-system", Name: "poolshift", Data: map[string]string{"journal.json": test.document},
				})
				require.NoError(t, err)
				stack.tokens["web"] = "second"
				require.ErrorContains(t, stack.runUpdate(faults{}), test.expectedError)
				assert.Empty(t, env.cluster.ListDrainArtifacts())
			})
		})
	}
}
