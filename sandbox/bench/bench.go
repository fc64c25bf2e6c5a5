// Package bench benchmarks Poolshift against kubectl and OpenTofu, and prints the results as Markdown tables.
package bench

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

// suite holds what all benchmarks share.
type suite struct {
	ctx     context.Context
	out     io.Writer
	options testenv.Options
}

type benchmark struct {
	// name is what the user types, as in `make bench ONLY=handover`.
	name string
	run  func(suite) error
}

var benchmarks = []benchmark{
	{"handover", suite.benchmarkDrain},
	{"traffic", suite.benchmarkTraffic},
	{"nodes", suite.benchmarkExtraNodes},
	{"scale", suite.benchmarkClusterSize},
	{"check", suite.benchmarkCheckCommand},
	{"preview", suite.benchmarkPreview},
	{"pools", suite.benchmarkPoolCount},
	{"build", suite.benchmarkBuild},
}

// ListNames returns the names of all benchmarks.
func ListNames() []string {
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	return names
}

// RunBenchmarks runs the benchmarks in names, or all of them if names is empty, and writes their tables to out.
func RunBenchmarks(ctx context.Context, out io.Writer, options testenv.Options, names []string) error {
	options.Stack, options.NoSoak = "bench", true
	s := suite{ctx: ctx, out: out, options: options}
	validNames := ListNames()
	if len(names) == 0 {
		names = validNames
	}
	for _, name := range names {
		index := slices.Index(validNames, name)
		if index < 0 {
			return fmt.Errorf("unknown benchmark %q; valid names: %s", name, strings.Join(validNames, ", "))
		}
		if err := benchmarks[index].run(s); err != nil {
			return fmt.Errorf("benchmark %s: %w", name, err)
		}
	}
	return nil
}

// runWithStack starts a test environment, runs `pulumi up` with stackFile, and then calls body.
func (s suite) runWithStack(options testenv.Options, stackFile string, body func(*testenv.Environment) error) error {
	options.StackFile = stackFile
	env, err := testenv.Start(s.ctx, options)
	if err != nil {
		return err
	}
	defer env.Close()
	if _, err := env.RunPulumiUp(s.ctx); err != nil {
		return err
	}
	return body(env)
}

func (s suite) printHeader(title string, columns ...string) {
	_, _ = fmt.Fprintf(s.out, "\n%s\n\n| %s |\n|%s\n",
		title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func (s suite) printRow(cells ...any) {
	for _, cell := range cells {
		if duration, ok := cell.(time.Duration); ok {
			cell = formatSeconds(duration)
		}
		_, _ = fmt.Fprintf(s.out, "| %v ", cell)
	}
	_, _ = fmt.Fprintln(s.out, "|")
}

func formatSeconds(duration time.Duration) string {
	if duration < 5*time.Second {
		return fmt.Sprintf("%.2f s", duration.Seconds())
	}
	return fmt.Sprintf("%.1f s", duration.Seconds())
}

// computeMedian requires an odd number of durations.
func computeMedian(durations []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(durations))[len(durations)/2]
}
