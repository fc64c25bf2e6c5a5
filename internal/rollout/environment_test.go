package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

// Workloads that several tests deploy.
var (
	webApp      = fake.App{Name: "web", Kind: fake.Deployment, Replicas: 4}
	largeWebApp = fake.App{Name: "web", Kind: fake.Deployment, Replicas: 8}
	queueApp    = fake.App{Name: "queue", Kind: fake.StatefulSet, Replicas: 3}
	dbApp       = fake.App{Name: "db", Kind: fake.StatefulSet, Replicas: 1}
	cacheApp    = fake.App{Name: "cache", Kind: fake.Deployment, Replicas: 1, Recreate: true}
)

// Message fragments that several tests match. Each one that the seeded runs branch on is also required by some test.
const (
	rolledBackMessage      = "The drain was rolled back"
	timeoutMessage         = "drain.timeout (2m0s) expired"
	repeatedFailureMessage = "as an earlier run found"
	raiseExtraNodesMessage = "Raise it to"
)

// testLogger implements reconciler.Logger, and records every message.
type testLogger struct {
	mu    sync.Mutex
	lines []string
}

func (l *testLogger) Infof(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, time.Now().Format(time.TimeOnly+" ")+fmt.Sprintf(format, args...))
}

func (l *testLogger) Warnf(format string, args ...any)   { l.Infof("warning: "+format, args...) }
func (l *testLogger) Statusf(format string, args ...any) { l.Infof(format, args...) }

func (l *testLogger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}

// testEnv is a fake cluster, with the workloads that a test has deployed to it.
type testEnv struct {
	t       *testing.T
	cluster *fake.Cluster
	log     *testLogger
	apps    []fake.App
	// podsPerNode is the maxPodsPerNode of new pools.
	podsPerNode int
}

// newTestEnv must be called inside synctest.Test, which supplies the clock and detects leaked goroutines. The test
// fails at its end if the cluster has recorded a violation.
func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	env := &testEnv{t: t, cluster: fake.StartCluster(ctx), log: &testLogger{}, podsPerNode: 110}
	t.Cleanup(func() {
		time.Sleep(time.Minute) // GKE finishes the operations of a run that was killed.
		cancel()
		assert.Empty(t, env.cluster.ListViolations())
		if t.Failed() {
			t.Log(env.log)
		}
	})
	return env
}

// deployApps creates apps, and waits until their pods have started.
func (e *testEnv) deployApps(apps ...fake.App) {
	e.apps = append(e.apps, apps...)
	e.cluster.DeployApps(apps...)
	time.Sleep(10 * time.Second)
}

func (e *testEnv) listNodes() []*corev1.Node { return e.cluster.ListObjects[*corev1.Node](kube.Nodes) }

func (e *testEnv) countNodes() int { return len(e.listNodes()) }

func (e *testEnv) isBelowReplicaCount(app fake.App) bool {
	return e.cluster.CountReadyPods(app.Name) < app.Replicas
}

// listPodUIDs returns the UIDs of the pods of apps that are not terminating. They change when a pod is replaced.
func (e *testEnv) listPodUIDs(apps ...fake.App) (uids []types.UID) {
	e.t.Helper()
	for _, pod := range e.cluster.ListObjects[*corev1.Pod](kube.Pods) {
		isOwner := func(app fake.App) bool { return app.Name == pod.Labels["app"] }
		if slices.ContainsFunc(apps, isOwner) && pod.DeletionTimestamp == nil {
			uids = append(uids, pod.UID)
		}
	}
	assert.NotEmpty(e.t, uids, "pods of %v", apps) // Comparing two empty lists would prove nothing.
	return uids
}

// assertAppsHealthy checks, without waiting, that no workload is below its replica count.
func (e *testEnv) assertAppsHealthy() {
	e.t.Helper()
	require.NotEmpty(e.t, e.apps)
	for _, app := range e.apps {
		assert.GreaterOrEqual(e.t, e.cluster.CountReadyPods(app.Name), app.Replicas, "Ready pods of %s", app.Name)
	}
}

// assertConverged checks that the cluster has exactly the pools of stacks, with their autoscalers enabled, that every
// workload is at its replica count, and that no drain artifact remains.
func (e *testEnv) assertConverged(stacks ...*testStack) {
	e.t.Helper()
	time.Sleep(10 * time.Second)
	var expectedPools, actualPools []string
	for _, stack := range stacks {
		for key := range stack.tokens {
			expectedPools = append(expectedPools, stack.state[key].pool)
		}
	}
	require.NotEmpty(e.t, expectedPools)
	for _, pool := range e.cluster.ListPools() {
		actualPools = append(actualPools, pool.Name)
		assert.Equal(e.t, poolAutoscaling, pool.Autoscaling, pool.Name)
	}
	assert.ElementsMatch(e.t, expectedPools, actualPools)
	assert.Empty(e.t, e.cluster.ListDrainArtifacts())
	require.NotEmpty(e.t, e.apps)
	for _, app := range e.apps {
		assert.Equal(e.t, e.cluster.GetReplicas(app.Name), e.cluster.CountReadyPods(app.Name), "Ready pods of %s", app.Name)
	}
}

// forEachKillPoint runs scenario in a new testEnv for the call numbers 1, 1+stride and so on, until scenario reports
// that its run ended before that call. It returns the last call number.
func forEachKillPoint(t *testing.T, stride int, scenario func(env *testEnv, callNumber int) (killed bool)) int {
	t.Helper()
	for callNumber := 1; ; callNumber += stride {
		killed := false
		synctest.Test(t, func(t *testing.T) { killed = scenario(newTestEnv(t), callNumber) })
		if !killed || t.Failed() {
			return callNumber
		}
	}
}
