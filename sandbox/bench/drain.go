package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

var (
	baselineApps = load.NewNumberedApps(6, load.App{Name: "app", Replicas: 12, MaxUnavailable: "3"})
	// Each of mixedApps has a PodDisruptionBudget, which limits `kubectl drain` too.
	mixedApps = slices.Concat(
		load.NewNumberedApps(2, load.App{Name: "front", Replicas: 20, MaxUnavailable: "20%", CPU: "250m"}),
		load.NewNumberedApps(3, load.App{Name: "api", Replicas: 5, MinAvailable: "3", CPU: "400m"}),
		load.NewNumberedApps(4, load.App{Name: "pair", Replicas: 2, MinAvailable: "1"}),
		[]load.App{
			{Name: "db", Replicas: 3, MaxUnavailable: "1", Stateful: true, CPU: "1"},
			{Name: "workers", Replicas: 30, MaxUnavailable: "50%"},
		},
	)
	// microserviceApps are many small Deployments with different rollout strategies.
	microserviceApps = slices.Concat(
		load.NewNumberedApps(14, load.App{Name: "one", Replicas: 1, MaxUnavailable: "1", CPU: "100m"}),
		load.NewNumberedApps(9, load.App{Name: "three", Replicas: 3, MaxSurge: "1", MinAvailable: "2", CPU: "200m"}),
		load.NewNumberedApps(4, load.App{
			Name: "seven", Replicas: 7, MaxSurge: "50%", MinReadySeconds: 2, MaxUnavailable: "2", CPU: "300m",
		}),
	)
)

func (s suite) benchmarkDrain() error {
	const nodeCount = 12
	s.printHeader(fmt.Sprintf("First cordon until %d old nodes are drained and every workload is healthy", nodeCount),
		"Workload", "Pod start", "Method", "Lower bound", "Time", "Minimum Ready")
	for _, workload := range []struct {
		name     string
		apps     []load.App
		podStart time.Duration
	}{
		{"baseline", baselineApps, 2 * time.Second},
		{"baseline", baselineApps, 10 * time.Second},
		{"mixed", mixedApps, 3 * time.Second},
		{"services", microserviceApps, 4 * time.Second},
	} {
		apps, podStart := workload.apps, workload.podStart
		for _, method := range []struct {
			name       string
			lowerBound any
			drain      drainMethod
		}{
			{"Poolshift", computeMinDrainTime(apps, podStart, ""), s.newSurgeMethod("")},
			{"Poolshift, `overlap: 100%`", computeMinDrainTime(apps, podStart, "100%"), s.newSurgeMethod("100%")},
			{"`kubectl drain -l`", "", s.drainBySelector},
			{"One `kubectl drain` per node, in parallel", "", s.drainNodesInParallel},
		} {
			result, err := s.measureDrain(podStart, nodeCount, apps, method.drain)
			if err != nil {
				return err
			}
			s.printRow(workload.name, podStart.String(), method.name, method.lowerBound, result.duration, result.minReady)
		}
	}
	return nil
}

// drainResult is the measurement of one drainMethod.
type drainResult struct {
	// duration is the time from the first cordon until the old nodes are drained and every workload is healthy.
	duration time.Duration
	// minReady is the lowest share of its replicas that any Deployment had Ready.
	minReady percentage
}

type percentage int

func (p percentage) String() string { return fmt.Sprintf("%d%%", int(p)) }

// measureDrain runs apps on a pool of nodeCount nodes in a new test environment, and measures drain on that pool.
func (s suite) measureDrain(
	podStart time.Duration, nodeCount int, apps []load.App, drain drainMethod,
) (result drainResult, err error) {
	options := s.options
	options.PodStart = podStart
	err = s.runWithStack(options, formatSinglePoolStackFile(nodeCount, ""), func(env *testenv.Environment) error {
		observer, err := startApps(env, apps)
		if err != nil {
			return err
		}
		time.Sleep(time.Second) // PodDisruptionBudget status lags behind the pods.
		if err := drain(env, nodeCount); err != nil {
			return err
		}
		if err := observer.WaitUntilReady(s.ctx); err != nil {
			return err
		}
		result, err = summarizeDrain(observer.Record(), apps)
		return err
	})
	return result, err
}

func summarizeDrain(record load.Record, apps []load.App) (drainResult, error) {
	if record.DrainedAt.IsZero() || record.FirstCordonAt.IsZero() {
		return drainResult{}, errors.New("cannot time the drain: the observer did not record both a cordon and " +
			"the deletion of the last pod on the old nodes")
	}
	start := record.FirstCordonAt
	duration := max(record.DrainedAt.Sub(start), record.LastRecoveryTime(apps).Sub(start))
	result := drainResult{duration: duration, minReady: 100}
	for _, app := range apps {
		if !app.Stateful {
			result.minReady = min(result.minReady, percentage(100*record.MinReady(app.Name)/app.Replicas))
		}
	}
	return result, nil
}

// computeMinDrainTime returns the lower bound for a drain in which no Deployment loses a Ready pod. A Deployment needs
// one pod start for each surge round, and one pod stop. A StatefulSet waits for a first pod to start on the new pool,
// and then stops and starts its pods sequentially. surge overrides each app's MaxSurge unless it is empty.
func computeMinDrainTime(apps []load.App, podStart time.Duration, surge string) (longest time.Duration) {
	podStop := podStart / 2
	for _, app := range apps {
		if app.Stateful {
			longest = max(longest, podStart+time.Duration(app.Replicas)*(podStop+podStart))
			continue
		}
		maxSurge := intstr.Parse(cmp.Or(surge, app.MaxSurge, "25%"))
		podsPerRound, _ := intstr.GetScaledValueFromIntOrPercent(&maxSurge, app.Replicas, true)
		roundCount := time.Duration((app.Replicas + podsPerRound - 1) / podsPerRound)
		longest = max(longest, roundCount*(podStart+time.Duration(app.MinReadySeconds)*time.Second)+podStop)
	}
	return longest
}
