package bench

import (
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

const podsPerNode = 25

// newLargeClusterApps returns nodeCount Deployments of podsPerNode replicas.
func newLargeClusterApps(nodeCount int) []load.App {
	return load.NewNumberedApps(nodeCount, load.App{Name: "app", Replicas: podsPerNode, MaxUnavailable: "25%"})
}

func (s suite) benchmarkClusterSize() error {
	s.printHeader("One rotation by cluster size, with Deployments of 25 replicas and `maxUnavailable: 25%`",
		"Nodes", "Pods", "Time", "Minimum Ready", "Kubernetes calls", "Google calls", "Program's peak memory")
	for _, nodeCount := range []int{20, 200} {
		var kubernetesCalls, googleCalls int64
		var peakMB int
		rotateAndCountCalls := func(env *testenv.Environment, nodeCount int) (err error) {
			env.Cloud.KubernetesCalls.Store(0)
			env.Cloud.GoogleCalls.Store(0)
			peakMB, err = measurePeakMemory(env.ProcessMarker(), filepath.Base(env.Options.Binary), func() error {
				return s.newSurgeMethod("")(env, nodeCount)
			})
			kubernetesCalls, googleCalls = env.Cloud.KubernetesCalls.Load(), env.Cloud.GoogleCalls.Load()
			return err
		}
		result, err := s.measureDrain(2*time.Second, nodeCount, newLargeClusterApps(nodeCount), rotateAndCountCalls)
		if err != nil {
			return err
		}
		s.printRow(nodeCount, nodeCount*podsPerNode, result.duration, result.minReady,
			kubernetesCalls, googleCalls, fmt.Sprint(peakMB, " MB"))
	}
	return nil
}

func (s suite) benchmarkPoolCount() error {
	s.printHeader("`pulumi up` that rotates every pool, each with 3 nodes and a Deployment of 4 replicas",
		"Pools", "Time", "Google calls")
	options := s.options
	options.PodStart, options.OperationTime = 2*time.Second, time.Second
	for _, poolCount := range []int{1, 8} {
		formatWithToken := func(token string) string {
			return formatStackFile(poolCount, "autoscaling: {min: 3, max: 6}, rotation: {token: "+token+"}")
		}
		err := s.runWithStack(options, formatWithToken("first"), func(env *testenv.Environment) error {
			apps := load.NewNumberedApps(poolCount, load.App{Name: "app", Replicas: 4})
			for i := range apps {
				apps[i].Edit = func(template *corev1.PodTemplateSpec) {
					template.Spec.NodeSelector = map[string]string{"poolshift.io/pool": fmt.Sprint("p", i)}
				}
			}
			if _, err := startApps(env, apps); err != nil {
				return err
			}
			if err := env.WriteStackFile(formatWithToken("second")); err != nil {
				return err
			}
			start := time.Now()
			env.Cloud.GoogleCalls.Store(0)
			_, err := env.RunPulumiUp(s.ctx)
			s.printRow(poolCount, time.Since(start), env.Cloud.GoogleCalls.Load())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
