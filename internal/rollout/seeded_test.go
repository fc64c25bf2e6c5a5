package rollout_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

var seedCount = flag.Int("seeds", 300, "number of seeds that TestSeededRuns runs")

// The order of the calls to random in this file defines each seed's scenario.

func pickRandom[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func generateApps(random *rand.Rand) []fake.App {
	apps := make([]fake.App, 2+random.IntN(3))
	for i := range apps {
		app := fake.App{
			Name:           fmt.Sprint("app", i),
			Kind:           pickRandom(random, fake.Deployment, fake.Deployment, fake.StatefulSet, fake.CustomResource),
			Replicas:       pickRandom(random, 1, 1, 2, 3, 4, 8),
			MaxUnavailable: pickRandom(random, nil, nil, new(1), new(2)),
		}
		app.Recreate = app.Kind == fake.Deployment && random.IntN(4) == 0
		if random.IntN(10) == 0 {
			app.TrafficPolicy = pickRandom[corev1.ServiceExternalTrafficPolicy](random, "Cluster", "Local")
		}
		if random.IntN(8) == 0 {
			app.Annotations = map[string]string{kubestate.OrderAnnotation: pickRandom(random, "-1", "1")}
		}
		apps[i] = app
	}
	return apps
}

func generateFaults(random *rand.Rand, env *testEnv) faults {
	isOneIn := func(n int) bool { return random.IntN(n) == 0 }
	// pickCall returns a call number with a probability of 1/n, and otherwise 0.
	pickCall := func(n int) int {
		if isOneIn(n) {
			return 1 + random.IntN(110)
		}
		return 0
	}
	injected := faults{
		stockout: isOneIn(8), deleteFails: isOneIn(8),
		killAtCall: pickCall(2), dropResponseAtCall: pickCall(2), outageAtCall: pickCall(10),
	}
	if isOneIn(3) {
		injected.podFailure = fake.PodFailure{
			Reason:  pickRandom(random, "ImagePullBackOff", "CrashLoopBackOff", "ContainerCreating"),
			OnlyApp: pickRandom(random, "", pickRandom(random, env.apps...).Name),
		}
	}
	if injected.podFailure.Reason == "CrashLoopBackOff" && isOneIn(2) {
		injected.podFailure.After = 5 * time.Second
	}
	// A Deployment may be scaled or rolled out during the drain.
	app, changeAtCall, replicas := pickRandom(random, env.apps...), pickCall(2), pickRandom(random, 1, 2, 5, 9)
	if app.Kind == fake.Deployment && !app.Recreate {
		changeApp := pickRandom(random,
			func() { env.cluster.ScaleApp(app.Name, replicas) },
			func() { env.cluster.StartRollout(app.Name) })
		injected.onCall = func(callNumber int) {
			if callNumber == changeAtCall {
				changeApp()
			}
		}
	}
	if isOneIn(10) {
		injected.tokenLifetime = 5*time.Minute + time.Duration(random.IntN(60))*time.Second
	}
	return injected
}

// editConfigRandomly sets a token, which may be an earlier one, or renames, adds or removes a pool.
func editConfigRandomly(random *rand.Rand, stack *testStack) {
	key, otherKey := stack.name, stack.name+"-b"
	if random.IntN(2) == 0 {
		key, otherKey = otherKey, key
	}
	switch random.IntN(5) {
	case 0:
	case 1:
		stack.tokens[otherKey] = cmp.Or(stack.tokens[otherKey], "first")
		delete(stack.tokens, key)
	default:
		stack.tokens[key] = pickRandom(random, "first", "second", "third")
	}
}

// retryUpdateOnTimeout runs up to four updates without faults. A pool that was removed from the program keeps its short
// drain.timeout, so it may need several.
func retryUpdateOnTimeout(stack *testStack) (err error) {
	for range 4 {
		if err = stack.runUpdate(faults{}); err == nil || !strings.Contains(err.Error(), timeoutMessage) {
			break
		}
	}
	return err
}

// actionableErrorPattern matches the errors that require the user to change the config.
const actionableErrorPattern = repeatedFailureMessage + "|the new pool .* does not exist|disruption limits: .* " +
	raiseExtraNodesMessage

// recoverStack runs updates without faults, and applies the remedy that an error names, until one succeeds.
func recoverStack(t *testing.T, random *rand.Rand, stack *testStack) {
	t.Helper()
	stack.settings.Timeout.Duration = time.Hour
	// A drain that has caused downtime is not retried until the config or the workload changes.
	for key := range stack.tokens {
		stack.tokens[key] = pickRandom(random, stack.tokens[key], "last")
	}
	if err := retryUpdateOnTimeout(stack); err != nil {
		require.Regexp(t, actionableErrorPattern, err.Error())
		if strings.Contains(err.Error(), raiseExtraNodesMessage) {
			stack.settings.ExtraNodes = new(*stack.settings.ExtraNodes + 2)
			stack.env.cluster.SetMaxNodes(2 + *stack.settings.ExtraNodes)
		}
		for key := range stack.tokens {
			stack.tokens[key] = "after the error"
		}
	}
	require.NoError(t, retryUpdateOnTimeout(stack))
}

func runSeededScenario(t *testing.T, seed int) {
	t.Helper()
	env, random := newTestEnv(t), rand.New(rand.NewPCG(uint64(seed), 0))
	stacks := []*testStack{env.createStack("web")}
	if random.IntN(4) == 0 {
		stacks = append(stacks, env.createStack("jobs"))
	}
	env.deployApps(generateApps(random)...)
	isBatched := len(stacks) == 1 && random.IntN(3) == 0
	if extraNodes := pickRandom(random, 0, 1, 1, 2); isBatched {
		stacks[0].settings.ExtraNodes = &extraNodes
		env.cluster.SetMaxNodes(2 + extraNodes)
		env.cluster.SetNodeJoinDelay(time.Duration(seed%2) * 3 * time.Second)
	}
	for range 1 + random.IntN(4) {
		var runs sync.WaitGroup
		for _, stack := range stacks {
			editConfigRandomly(random, stack)
			if isBatched {
				// drain.extraNodes applies only to rotations, so this stack keeps its one key.
				stack.tokens = map[string]string{"web": pickRandom(random, "first", "second", "third")}
			}
			injected := generateFaults(random, env)
			runs.Go(func() { _ = stack.runUpdate(injected) }) // It may fail, but must violate no invariant.
		}
		runs.Wait()
		time.Sleep(pickRandom(random, time.Second, time.Minute, 6*time.Minute))
	}
	env.cluster.ClearPodFailures()
	time.Sleep(6 * time.Minute)
	for _, stack := range stacks {
		recoverStack(t, random, stack)
	}
	require.NoError(t, stacks[0].deleteKeptPools())
	env.assertConverged(stacks...)
}

// Each seed runs updates with random edits and faults. The fake cluster checks every eviction and deletion: no PDB is
// violated, retries add no disruption, no pool is deleted while a workload evicted from it is down, and
// drain.extraNodes is never exceeded. Updates without faults must then converge.
func TestSeededRuns(t *testing.T) {
	for seed := range *seedCount {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { runSeededScenario(t, seed) })
		})
	}
}
