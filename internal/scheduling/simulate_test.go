package scheduling

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// staticAPI implements the two methods of kube.API that Cache.Start calls, for a fixed set of objects.
type staticAPI struct {
	kube.API
	objects map[kube.Resource][]any
}

func (staticAPI) List(context.Context, kube.Resource, metav1.ListOptions) ([]runtime.Object, string, error) {
	return nil, "", nil
}

func (a staticAPI) Watch(_ context.Context, resource kube.Resource, store toolscache.TransformingStore) {
	_ = store.Replace(a.objects[resource], "") // An in-memory store does not fail.
}

// newNode returns a Ready node with 2 CPUs, 8 pod slots and 10 GiB of ephemeral storage.
func newNode(pool, zone string) *corev1.Node {
	return &corev1.Node{
		Name:   pool + zone,
		Labels: map[string]string{kubestate.GKEPoolLabel: pool, corev1.LabelTopologyZone: zone},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{
				corev1.ResourceCPU:              resource.MustParse("2"),
				corev1.ResourcePods:             resource.MustParse("8"),
				corev1.ResourceEphemeralStorage: resource.MustParse("10Gi"),
			},
		},
	}
}

// newZonalVolume returns a volume in zone and its claim, both named after zone.
func newZonalVolume(zone string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
	}}
	affinity := &corev1.VolumeNodeAffinity{
		Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}
	return &corev1.PersistentVolume{Name: zone, Spec: corev1.PersistentVolumeSpec{NodeAffinity: affinity}},
		&corev1.PersistentVolumeClaim{Name: zone, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: zone}}
}

// testWorkload describes pods on the old pool. name defaults to x, and kind to ReplicaSet.
type testWorkload struct {
	name, kind string
	replicas   int
	// container and spec are YAML fields of each pod's container and spec.
	container, spec string
}

const podFormat = `{
  metadata: {
    name: %[1]s-%[2]d, labels: {app: "%[1]s"}, ownerReferences: [{kind: %[3]s, name: "%[1]s", controller: true}]},
  spec: {nodeName: olda, containers: [{%[4]s}], %[5]s},
  status: {conditions: [{type: Ready, status: "True"}]}}`

// startCache returns a Cache with workloads on the old pool's node, and a volume in each of the zones b and c. If
// otherPoolZone is set, another pool has an empty node in that zone.
func startCache(t *testing.T, workloads []testWorkload, otherPoolZone string) *kubestate.Cache {
	t.Helper()
	objects := map[kube.Resource][]any{kube.Nodes: {newNode("old", "a")}}
	if otherPoolZone != "" {
		objects[kube.Nodes] = append(objects[kube.Nodes], newNode("other", otherPoolZone))
	}
	for _, zone := range []string{"b", "c"} {
		volume, claim := newZonalVolume(zone)
		objects[kube.Volumes] = append(objects[kube.Volumes], volume)
		objects[kube.VolumeClaims] = append(objects[kube.VolumeClaims], claim)
	}
	for _, workload := range workloads {
		name, kind := cmp.Or(workload.name, "x"), cmp.Or(workload.kind, kubestate.KindReplicaSet)
		for i := range workload.replicas {
			pod := &corev1.Pod{}
			manifest := fmt.Appendf(nil, podFormat, name, i, kind, workload.container, workload.spec)
			require.NoError(t, yaml.UnmarshalStrict(manifest, pod))
			objects[kube.Pods] = append(objects[kube.Pods], pod)
		}
	}
	cache := kubestate.NewCache()
	t.Cleanup(cache.Close)
	require.NoError(t, cache.Start(t.Context(), staticAPI{objects: objects}))
	return cache
}

func formatCPURequest(quantity string) string {
	return "resources: {requests: {cpu: " + quantity + "}}"
}

func formatAffinity(kind, app, topologyKey string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"[{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}", kind, topologyKey, app)
}

func TestSimulate(t *testing.T) {
	const (
		hostKey, zoneKey = corev1.LabelHostname, corev1.LabelTopologyZone
		zoneSpread       = "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " +
			"labelSelector: {matchLabels: {app: x}}, topologyKey: " + zoneKey + "}]"
	)
	oneCPU, affinityForZ := formatCPURequest("1"), formatAffinity("podAffinity", "z", hostKey)
	for _, test := range []struct {
		name      string
		workloads []testWorkload
		// maxNodesPerZone limits the new pool in each of the zones a and b.
		maxNodesPerZone int
		otherPoolZone   string
		// expectedNodes holds the added nodes by zone. It is not checked if it is nil.
		expectedNodes map[string]int
		// expectedReason is part of the only line in Result.Unschedulable, or is empty if every pod fits.
		expectedReason string
	}{
		{
			name:            "nodes are added evenly across zones",
			workloads:       []testWorkload{{replicas: 8, container: oneCPU}},
			maxNodesPerZone: 9, expectedNodes: map[string]int{"a": 2, "b": 2},
		},
		{
			name: "DaemonSet pods use capacity on new nodes",
			workloads: []testWorkload{
				{replicas: 4, container: oneCPU},
				{name: "d", kind: kubestate.KindDaemonSet, replicas: 1, container: formatCPURequest("100m")},
			},
			maxNodesPerZone: 9, expectedNodes: map[string]int{"a": 2, "b": 2},
		},
		{
			name:            "pod limit of a node applies",
			workloads:       []testWorkload{{replicas: 9}},
			maxNodesPerZone: 9, expectedNodes: map[string]int{"a": 1, "b": 1},
		},
		{
			name:            "existing nodes are used first",
			workloads:       []testWorkload{{replicas: 4, container: oneCPU}},
			maxNodesPerZone: 9, otherPoolZone: "c", expectedNodes: map[string]int{"a": 1},
		},
		{
			name: "packing that first-fit decreasing misses",
			workloads: []testWorkload{
				{name: "p", replicas: 2, container: formatCPURequest("900m")},
				{name: "q", replicas: 2, container: formatCPURequest("600m")},
				{name: "r", replicas: 2, container: formatCPURequest("500m")},
			},
			maxNodesPerZone: 1, expectedNodes: map[string]int{"a": 1, "b": 1},
		},
		{
			name:            "anti-affinity by hostname",
			workloads:       []testWorkload{{replicas: 3, spec: formatAffinity("podAntiAffinity", "x", hostKey)}},
			maxNodesPerZone: 9, expectedNodes: map[string]int{"a": 2, "b": 1},
		},
		{
			name:            "anti-affinity by zone with more replicas than zones",
			workloads:       []testWorkload{{replicas: 3, spec: formatAffinity("podAntiAffinity", "x", zoneKey)}},
			maxNodesPerZone: 9, expectedReason: "anti-affinity leaves no node",
		},
		{
			name: "anti-affinity of a scheduled pod excludes another workload",
			workloads: []testWorkload{
				{replicas: 2, container: formatCPURequest("2"), spec: formatAffinity("podAntiAffinity", "z", zoneKey)},
				{name: "z", replicas: 1},
			},
			maxNodesPerZone: 1, expectedReason: "ReplicaSet /z: anti-affinity leaves no node",
		},
		{
			name: "affinity for another workload",
			workloads: []testWorkload{
				{replicas: 1, container: oneCPU, spec: affinityForZ},
				{name: "z", replicas: 1, container: oneCPU},
			},
			maxNodesPerZone: 1, expectedNodes: map[string]int{"a": 1},
		},
		{
			name: "affinity for a pod on a full node",
			workloads: []testWorkload{
				{replicas: 1, container: oneCPU, spec: affinityForZ},
				{name: "z", replicas: 1, container: formatCPURequest("1500m")},
			},
			maxNodesPerZone: 1, otherPoolZone: "c", expectedReason: "has an affinity for",
		},
		{
			name:            "topology spread by zone",
			workloads:       []testWorkload{{replicas: 5, container: formatCPURequest("1500m"), spec: zoneSpread}},
			maxNodesPerZone: 9, otherPoolZone: "c", expectedNodes: map[string]int{"a": 2, "b": 2},
		},
		{
			name:            "topology spread limited by a full zone",
			workloads:       []testWorkload{{replicas: 6, container: formatCPURequest("1500m"), spec: zoneSpread}},
			maxNodesPerZone: 9, otherPoolZone: "c", expectedReason: "its topology spread by",
		},
		{
			name:            "host port conflict",
			workloads:       []testWorkload{{replicas: 3, container: "ports: [{hostPort: 80}]"}},
			maxNodesPerZone: 1, expectedReason: "its host port 80 is in use",
		},
		{
			name:            "insufficient ephemeral storage",
			workloads:       []testWorkload{{replicas: 3, container: "resources: {requests: {ephemeral-storage: 6Gi}}"}},
			maxNodesPerZone: 1, expectedReason: "6144 MiB of ephemeral-storage",
		},
		{
			name:            "missing extended resource",
			workloads:       []testWorkload{{replicas: 1, container: "resources: {requests: {example.com/key: 1}}"}},
			maxNodesPerZone: 9, expectedReason: "1 of example.com/key",
		},
		{
			name:            "nodeSelector for a zone with insufficient capacity",
			workloads:       []testWorkload{{replicas: 6, container: oneCPU, spec: "nodeSelector: {" + zoneKey + ": b}"}},
			maxNodesPerZone: 2, expectedNodes: map[string]int{"b": 2},
			expectedReason: "ReplicaSet /x: insufficient capacity for its pods",
		},
		{
			name:            "zonal volume",
			workloads:       []testWorkload{{replicas: 1, spec: "volumes: [{persistentVolumeClaim: {claimName: b}}]"}},
			maxNodesPerZone: 9, expectedNodes: map[string]int{"b": 1},
		},
		{
			name:            "volume in a zone without nodes",
			workloads:       []testWorkload{{replicas: 1, spec: "volumes: [{persistentVolumeClaim: {claimName: c}}]"}},
			maxNodesPerZone: 9, expectedReason: "its volume c is bound to another",
		},
		{
			name:            "pod larger than the machine type",
			workloads:       []testWorkload{{replicas: 1, container: formatCPURequest("3")}},
			maxNodesPerZone: 9, expectedReason: "3000m CPU",
		},
		{
			name:            "nodeSelector matches no node",
			workloads:       []testWorkload{{replicas: 1, spec: "nodeSelector: {" + zoneKey + ": c}"}},
			maxNodesPerZone: 9, expectedReason: "matches no remaining node",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			option := ScaleUpOption{MaxNodes: 2 * test.maxNodesPerZone, Zones: []ZoneScaleUp{
				{Template: newNode("new", "a"), MaxNodes: test.maxNodesPerZone},
				{Template: newNode("new", "b"), MaxNodes: test.maxNodesPerZone},
			}}
			request := Request{Draining: kubestate.NewPoolScope("old"), ScaleUpOptions: []ScaleUpOption{option}}

			result := Simulate(startCache(t, test.workloads, test.otherPoolZone), request)

			if test.expectedNodes != nil {
				assert.Equal(t, test.expectedNodes, result.AddedNodes[0])
			}
			if test.expectedReason == "" {
				assert.Empty(t, result.Unschedulable)
				return
			}
			require.Len(t, result.Unschedulable, 1)
			assert.Contains(t, result.Unschedulable[0], test.expectedReason)
		})
	}
}
