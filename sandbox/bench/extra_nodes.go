package bench

import (
	"fmt"
	"time"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// fullNodeApps fill 24 nodes, with four pods on each.
var fullNodeApps = load.NewNumberedApps(8, load.App{Name: "app", Replicas: 12, CPU: "900m", MaxUnavailable: "25%"})

func (s suite) benchmarkExtraNodes() error {
	const nodeCount, bootTime = 24, 5 * time.Second
	title := fmt.Sprintf("Replacing %d full nodes that boot in %s, from creating the new pool to deleting the old one",
		nodeCount, bootTime)
	s.printHeader(title, "Extra nodes", "Method", "Time", "Peak nodes", "Node-seconds", "Minimum Ready")
	s.options.BootTime = bootTime
	for _, method := range []struct {
		extraNodes, name string
		drain            drainMethod
	}{
		{"1", "Poolshift", s.newRotationMethod("extraNodes: 1")},
		{"1", "Add, `kubectl drain`, delete", s.newNodeByNodeMethod(1)},
		{"4", "Poolshift", s.newRotationMethod("extraNodes: 4")},
		{"4", "Add, `kubectl drain`, delete", s.newNodeByNodeMethod(4)},
		{"unset", "Poolshift", s.newRotationMethod("")},
	} {
		var usage nodeUsage
		drainAndRecordUsage := func(env *testenv.Environment, nodeCount int) (err error) {
			usage, err = measureNodeUsage(env, nodeCount, method.drain)
			return err
		}
		result, err := s.measureDrain(2*time.Second, nodeCount, fullNodeApps, drainAndRecordUsage)
		if err != nil {
			return err
		}
		s.printRow(method.extraNodes, method.name, usage.duration, usage.peakNodes, usage.nodeSeconds, result.minReady)
	}
	return nil
}

// nodeUsage covers the interval from a drain's first cloud write, which creates the new pool, to its last, which
// deletes the old pool.
type nodeUsage struct {
	duration               time.Duration
	peakNodes, nodeSeconds int
}

func measureNodeUsage(env *testenv.Environment, nodeCount int, drain drainMethod) (nodeUsage, error) {
	firstEventIndex := len(env.Cloud.Events())
	env.Cloud.ResetUsage()
	start := time.Now()
	if err := drain(env, nodeCount); err != nil {
		return nodeUsage{}, err
	}
	events := env.Cloud.Events()[firstEventIndex:]
	usage, duration := env.Cloud.ResetUsage(), events[len(events)-1].Time.Sub(events[0].Time)
	// Before the first write and after the last, the cluster has exactly nodeCount nodes. That time is excluded.
	excluded := float64(nodeCount) * (time.Since(start) - duration).Seconds()
	nodeSeconds := int(usage.NodeSeconds - excluded)
	return nodeUsage{duration: duration, peakNodes: usage.PeakNodeCount, nodeSeconds: nodeSeconds}, nil
}
