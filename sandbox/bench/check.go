package bench

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func (s suite) benchmarkCheckCommand() error {
	s.printHeader("Reading a cluster, median of 3",
		"Nodes", "Pods", "`kubectl poolshift check`", "`kubectl get pods -A -o json`")
	for _, nodeCount := range []int{20, 200} {
		stackFile := formatSinglePoolStackFile(nodeCount, "")
		err := s.runWithStack(s.options, stackFile, func(env *testenv.Environment) error {
			if _, err := startApps(env, newLargeClusterApps(nodeCount)); err != nil {
				return err
			}
			// The controllers keep updating status for some time after the pods are Ready.
			if err := load.WaitUntilHealthy(s.ctx, env.ControlPlane().Client); err != nil {
				return err
			}
			checkTime, err := s.measureKubectl(env, "poolshift", "check", "p0")
			if err != nil {
				return err
			}
			listTime, err := s.measureKubectl(env, "get", "pods", "-A", "-o", "json")
			if err != nil {
				return err
			}
			s.printRow(nodeCount, nodeCount*podsPerNode, checkTime, listTime)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// measureKubectl returns the median duration of three runs of kubectl with args.
func (s suite) measureKubectl(env *testenv.Environment, args ...string) (time.Duration, error) {
	durations := make([]time.Duration, 3)
	for i := range durations {
		command := env.NewCommand(s.ctx, "kubectl", args...)
		command.Stdout = io.Discard
		start := time.Now()
		if err := command.Run(); err != nil {
			return 0, fmt.Errorf("kubectl %s: %w", strings.Join(args, " "), err)
		}
		durations[i] = time.Since(start)
	}
	return computeMedian(durations), nil
}
