package rollout_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

func annotateApp(app fake.App, key, value string) fake.App {
	app.Annotations = map[string]string{key: value}
	return app
}

func TestWorkloadsMoveInOrderOfDisruption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(dbApp, cacheApp, fake.App{Name: "crd", Kind: fake.CustomResource, Replicas: 1}, queueApp, webApp)
		// disrupted lists the workloads in the order in which they first lose a Ready pod.
		var disrupted []string
		maxDownCount := 0
		recordDisruptions := func(int) {
			downCount := 0
			for _, app := range env.apps {
				if env.isBelowReplicaCount(app) && !slices.Contains(disrupted, app.Name) {
					disrupted = append(disrupted, app.Name)
					if app.Replicas == 1 {
						assert.Equal(t, 3, env.cluster.CountReadyPods("queue"), "%s must wait for queue", app.Name)
					}
				}
				if env.cluster.CountReadyPods(app.Name) == 0 {
					downCount++
				}
			}
			if len(disrupted) >= 3 {
				assert.Equal(t, 1, env.cluster.CountReadyPods(disrupted[1]), "the canary must be Ready before others stop")
			}
			maxDownCount = max(maxDownCount, downCount)
		}
		stack.tokens["web"] = "second"
		require.NoError(t, stack.runUpdate(faults{onCall: recordDisruptions}))
		require.Len(t, disrupted, 4)
		assert.Equal(t, "queue", disrupted[0])
		assert.Equal(t, 2, maxDownCount)
		env.assertConverged(stack)
	})
}

func TestBlockedDrainCausesNoDowntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		blockedApp := fake.App{Name: "never", Kind: fake.Deployment, Replicas: 2, MaxUnavailable: new(0)}
		env.deployApps(dbApp, cacheApp, queueApp, webApp, blockedApp)
		originalPods := env.listPodUIDs(dbApp, cacheApp, queueApp)
		stack.tokens["web"] = "second"
		require.ErrorContains(t, stack.runUpdate(faults{}),
			"left to move:\n  - Deployment default/never: waiting for PodDisruptionBudget")
		assert.Equal(t, originalPods, env.listPodUIDs(dbApp, cacheApp, queueApp))
		assert.Empty(t, env.cluster.ListDrainArtifacts())
	})
}

func TestOrderAnnotationSerializesWorkloadsAcrossPools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web", "jobs")
		newOrderedApp := func(name, order string) fake.App {
			return annotateApp(fake.App{Name: name, Kind: fake.StatefulSet, Replicas: 2}, kubestate.OrderAnnotation, order)
		}
		env.deployApps(newOrderedApp("c", "3"), newOrderedApp("a", " -1"),
			annotateApp(dbApp, kubestate.OrderAnnotation, "-2"), newOrderedApp("b", "2"), webApp)
		originalWebPods := env.listPodUIDs(webApp)
		var moveOrder []string
		recordMoves := func(int) {
			var moving []string
			for _, app := range env.apps {
				if env.isBelowReplicaCount(app) {
					moving = append(moving, app.Name)
				}
			}
			assert.LessOrEqual(t, len(moving), 1, moving)
			// web surges, so it never falls below its replica count.
			if !slices.Equal(originalWebPods, env.listPodUIDs(webApp)) && !slices.Contains(moveOrder, "web") {
				moving = append(moving, "web")
			}
			moveOrder = slices.Compact(append(moveOrder, moving...))
		}
		stack.tokens["web"], stack.tokens["jobs"], stack.settings.Timeout.Duration = "second", "second", time.Hour
		require.NoError(t, stack.runUpdate(faults{onCall: recordMoves}))
		assert.Equal(t, []string{"db", "a", "web", "b", "c"}, moveOrder)
	})
}
