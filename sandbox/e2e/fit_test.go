package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/drain"
	product "github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// generateRandomPods returns the pods of two to four workloads. Each has at most one of the scheduling constraints that
// the fit model supports.
func generateRandomPods(random *rand.Rand, seed int) (pods []*corev1.Pod) {
	appCount := 2 + random.IntN(3)
	formatAppName := func(i int) string { return fmt.Sprintf("s%d-%d", seed, i) }
	for i := range appCount {
		app := load.App{Name: formatAppName(i), CPU: fmt.Sprint(200+random.IntN(2200), "m")}
		template := app.Template()
		spec, key := &template.Spec, []string{corev1.LabelHostname, corev1.LabelTopologyZone}[random.IntN(2)]
		terms := []corev1.PodAffinityTerm{{
			TopologyKey: key, LabelSelector: load.App{Name: formatAppName(random.IntN(appCount))}.Selector(),
		}}
		switch random.IntN(8) {
		case 0:
			spec.Affinity = &corev1.Affinity{
				PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
			}
		case 1:
			spec.Affinity = &corev1.Affinity{
				PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
			}
		case 2:
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app.Selector(),
			}}
		case 3:
			spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		case 4:
			storage := resource.MustParse(fmt.Sprint(10+random.IntN(30), "Gi"))
			spec.Containers[0].Resources.Requests[corev1.ResourceEphemeralStorage] = storage
		case 5:
			spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone}
		}
		for replica := range 1 + random.IntN(5) {
			pods = append(pods, &corev1.Pod{
				Name: fmt.Sprint(app.Name, "-", replica), Labels: template.Labels, Spec: *spec.DeepCopy(),
			})
		}
	}
	return pods
}

// Each seed's pods are first bound to one node by nodeName, for the fit model to simulate their move. They are then
// created unbound, for the real scheduler.
func TestFitModelMatchesScheduler(t *testing.T) {
	t.Parallel()
	const seedCount = 40
	s := startStack(t, testenv.FormatAttachedStackFile(region, ""))
	ctx, pods := t.Context(), s.kube.getClient().CoreV1().Pods(load.Namespace)
	s.cloud.addPool(&container.NodePool{
		Name: "new", InitialNodeCount: 2, Locations: []string{zone, region + "-c"},
		Config: &container.NodeConfig{MachineType: "e2-standard-4"},
	})
	s.kube.runKubectl("create", "configmap", "owner")
	owner, err := s.kube.getClient().CoreV1().ConfigMaps(load.Namespace).Get(ctx, "owner", metav1.GetOptions{})
	require.NoError(t, err)
	ownerReference := metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	api, err := product.New(s.env.ControlPlane().Config)
	require.NoError(t, err)
	createPods := func(seedPods []*corev1.Pod, node string) {
		for _, pod := range seedPods {
			pod = pod.DeepCopy()
			pod.Spec.NodeName, pod.OwnerReferences = node, []metav1.OwnerReference{*ownerReference}
			_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			require.NoError(t, err)
		}
	}
	deleteAllPods := func() {
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64)}
		require.NoError(t, pods.DeleteCollection(ctx, options, metav1.ListOptions{}))
		waitUntil(t, "every pod is deleted", func() bool { return len(s.kube.listPods()) == 0 })
	}

	s.cloud.addPool(&container.NodePool{Name: "old", InitialNodeCount: 1, Locations: []string{zone}})
	oldNode, isRejected := s.kube.listPoolNodes("old")[0].Name, map[int]bool{}
	for seed := range seedCount {
		createPods(generateRandomPods(rand.New(rand.NewPCG(uint64(seed), 0)), seed), oldNode)
		cluster, err := drain.Connect(ctx, api)
		require.NoError(t, err)
		result := scheduling.Simulate(cluster.Cache, scheduling.Request{Draining: kubestate.NewPoolScope("old")})
		isRejected[seed] = len(result.Unschedulable) > 0
		cluster.Close()
		deleteAllPods()
	}
	require.NoError(t, s.env.Cloud.DeletePool("old"))
	waitUntil(t, "the old pool has no nodes", func() bool { return len(s.kube.listPoolNodes("old")) == 0 })

	var scheduledCount, missedCount int
	for seed := range seedCount {
		seedPods := generateRandomPods(rand.New(rand.NewPCG(uint64(seed), 0)), seed)
		createPods(seedPods, "")
		// Scheduling is complete once each pod is bound or unschedulable, and unboundCount has stopped changing.
		unboundCount, changedAt := -1, time.Now()
		waitUntil(t, "every pod is bound or unschedulable", func() bool {
			pending := slices.DeleteFunc(s.kube.listPods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
			hasUnattemptedPod := slices.ContainsFunc(pending, func(pod *corev1.Pod) bool {
				return len(pod.Status.Conditions) == 0
			})
			if len(pending) != unboundCount || len(s.kube.listPods()) < len(seedPods) || hasUnattemptedPod {
				unboundCount, changedAt = len(pending), time.Now()
				return false
			}
			return unboundCount == 0 || time.Since(changedAt) > 300*time.Millisecond
		})
		if unboundCount == 0 {
			scheduledCount++
			assert.False(t, isRejected[seed], "the model rejects seed %d, which the scheduler binds", seed)
		} else if !isRejected[seed] {
			missedCount++
			t.Logf("the model accepts seed %d, of which the scheduler leaves %d pods unbound", seed, unboundCount)
		}
		deleteAllPods()
	}
	t.Logf("of %d seeds the scheduler placed %d; of the other %d the model missed %d", seedCount, scheduledCount,
		seedCount-scheduledCount, missedCount)
	assert.Greater(t, scheduledCount, seedCount/4)
	// The model is deterministic. The scheduler breaks ties at random, so it binds some seeds only in some runs.
	// docs/benchmarks.md reports 25 rejected seeds and 3 misses.
	rejectedCount := countMatches(slices.Collect(maps.Values(isRejected)), func(rejected bool) bool { return rejected })
	assert.GreaterOrEqual(t, rejectedCount, 25, "seeds that the model rejects")
	assert.LessOrEqual(t, missedCount, 4, "seeds that the model accepts and the scheduler cannot place")
}
