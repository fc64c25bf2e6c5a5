package gke

import (
	"errors"
	"sync"

	gkeapi "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rotationstate"
)

// poolProperties are the inputs or outputs of the provider's node pool resource that Poolshift reads. They cannot be
// decoded from inputs that have unknown values.
type poolProperties struct {
	Name          string   `json:"name"`
	NodeLocations []string `json:"nodeLocations"`
	NodeCount     *int     `json:"nodeCount"`
	Autoscaling   *struct {
		MaxNodeCount      int64 `json:"maxNodeCount"`
		TotalMaxNodeCount int64 `json:"totalMaxNodeCount"`
	} `json:"autoscaling"`
	NodeConfig struct {
		MachineType string            `json:"machineType"`
		Labels      map[string]string `json:"labels"`
		Taints      []Taint           `json:"taints"`
	} `json:"nodeConfig"`
	NetworkConfig struct {
		EnablePrivateNodes *bool `json:"enablePrivateNodes"`
	} `json:"networkConfig"`
}

func (p poolProperties) toShape() rollout.MutableSettings {
	shape := rollout.MutableSettings{
		Zones: p.NodeLocations, Labels: p.NodeConfig.Labels, Taints: toKubernetesTaints(p.NodeConfig.Taints),
		Limit: capacity.NewLimit(p.NodeCount, nil),
	}
	if autoscaling := p.Autoscaling; autoscaling != nil {
		shape.Limit = capacity.NewLimit(nil, &gkeapi.NodePoolAutoscaling{
			Enabled: true, MaxNodeCount: autoscaling.MaxNodeCount, TotalMaxNodeCount: autoscaling.TotalMaxNodeCount,
		})
	}
	return shape
}

// toKubernetesTaints accepts effects in the provider's spelling and in that of Kubernetes.
func toKubernetesTaints(taints []Taint) []corev1.Taint {
	converted := make([]corev1.Taint, len(taints))
	for i, taint := range taints {
		converted[i] = corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: capacity.ParseTaintEffect(taint.Effect)}
	}
	return converted
}

// storedPool is what the previous update stored for a pool's generation.
type storedPool struct {
	inputs, outputs poolProperties
	// readyMarker is nil if there is none in state.
	readyMarker *readyMarker
}

// storedPoolCache holds the result of decoding a storedPool, which every hook needs for every pool.
type storedPoolCache struct {
	once sync.Once
	pool storedPool
	err  error
}

// getStoredPool decodes built on the first call, and then returns the cached result. It returns the zero value if
// built is nil.
func (p *NodePool) getStoredPool(built *rotationstate.ExistingResource) (storedPool, error) {
	if built == nil {
		return storedPool{}, nil
	}
	cache := &p.storedCache
	cache.once.Do(func() {
		var inputsErr, outputsErr, markerErr error
		cache.pool.inputs, inputsErr = built.Resource.DecodeInputs[poolProperties]()
		cache.pool.outputs, outputsErr = built.Resource.DecodeOutputs[poolProperties]()
		cache.pool.readyMarker, markerErr = built.Subtree.DecodeStash[readyMarker](readyMarkerKind)
		cache.err = errors.Join(inputsErr, outputsErr, markerErr)
	})
	return cache.pool, cache.err
}
