// Package demo rotates the dev stack's pool under load in three scenarios: plain create-first, Poolshift, and Poolshift
// with a new pool on which no pod starts.
package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/poolshift/poolshift/sandbox/bench"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

var scenarios = []scenario{
	{title: "Plain create-first (drain.enabled: false)"},
	{title: "Poolshift", drainEnabled: true},
	{title: "Poolshift, when no pod can start on the new pool", drainEnabled: true, podsNeverStart: true},
}

// RunScenarios runs the scenarios in parallel and then the traffic benchmark, and writes the results to out.
func RunScenarios(ctx context.Context, out io.Writer, options testenv.Options) error {
	options.Stack, options.PodStart, options.OperationTime = "dev", 2*time.Second, time.Second
	printLine(out, "Deploying Pulumi.dev.yaml to three simulated clouds, each with %d nodes and three Deployments.",
		nodeCount)
	printLine(out, "Then machineType changes from e2-standard-2 to e2-standard-4, with drain.soak set to 2s. "+
		"This takes about a minute.")
	results := make([]scenarioResult, len(scenarios))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, s := range scenarios {
		group.Go(func() (err error) {
			results[i], err = s.rotatePool(groupCtx, options)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, s := range scenarios {
		printResult(out, s.title, results[i])
	}
	printLine(out, "\nEach column is half a second, and shows the minimum number of Ready pods in it: █ all, _ none.")
	printLine(out, "\nNext, a client sends requests to two Services while their nodes are replaced. "+
		"This takes about three minutes.")
	return bench.RunBenchmarks(ctx, out, options, []string{"traffic"})
}

func printLine(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}

func printResult(out io.Writer, title string, result scenarioResult) {
	start := result.events[0].Time
	printLine(out, "\n%s", title)
	for _, event := range result.events {
		printLine(out, "  %4.1fs  %s %s %s", event.Time.Sub(start).Seconds(), event.Action, event.Kind, event.Name)
	}
	from, to := start.Add(-time.Second), result.endTime.Add(time.Second)
	for _, app := range apps {
		timeline := formatTimeline(result.record.Ready[app.Name], app.Replicas, from, to)
		printLine(out, "  %-5s  lowest %2d of %2d Ready  %s",
			app.Name, result.record.MinReady(app.Name), app.Replicas, timeline)
	}
	for line := range strings.Lines(result.rollbackMessage) {
		printLine(out, "  > %s", strings.TrimSpace(line))
	}
}

// formatTimeline renders samples as a bar chart with one column per half second. A column shows the minimum number of
// Ready pods in its interval, as a share of replicas, and is "_" only if that number is zero.
func formatTimeline(samples []load.Sample, replicas int, from, to time.Time) string {
	const interval = 500 * time.Millisecond
	bars := []rune("_▁▂▃▄▅▆▇█")
	var line strings.Builder
	ready := samples[0].Ready
	for start := from; start.Before(to); start = start.Add(interval) {
		minReady := ready
		for ; len(samples) > 0 && samples[0].Time.Before(start.Add(interval)); samples = samples[1:] {
			ready = samples[0].Ready
			minReady = min(minReady, ready)
		}
		line.WriteRune(bars[max(min(minReady, 1), min(minReady, replicas)*8/replicas)])
	}
	return line.String()
}
