package reconciler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
)

// The expected digests are those of the released version, and journals hold them. If a digest changes, an update
// repeats a drain that has already caused downtime.
func TestHashConfigMatchesReleasedDigests(t *testing.T) {
	cluster := &container.Cluster{}
	for _, name := range []string{"web-1", "web-2", "db-1"} {
		cluster.NodePools = append(cluster.NodePools, &container.NodePool{
			Name: name, Locations: []string{"europe-west1-b", "europe-west1-c"},
			Config: &container.NodeConfig{
				Labels: map[string]string{"pool": name},
				Taints: []*container.NodeTaint{{Key: "dedicated", Value: name, Effect: "NO_SCHEDULE"}},
				Tags:   []string{"tag-" + name},
			},
		})
	}
	timeoutOnly := &plan.Settings{Timeout: metav1.Duration{Duration: time.Hour}}
	allSettings := &plan.Settings{
		Disabled: true, Timeout: metav1.Duration{Duration: time.Hour}, Force: true, NoSurge: true,
		MaxSurge: new(intstr.FromString("50%")), StartTimeout: &metav1.Duration{Duration: 5 * time.Minute},
		Soak: &metav1.Duration{Duration: 30 * time.Second}, ExtraNodes: new(2), RefuseDowntime: true,
	}
	totalLimit := capacity.NewLimit(nil, &container.NodePoolAutoscaling{Enabled: true, TotalMaxNodeCount: 7})
	for _, test := range []struct {
		name     string
		request  DrainRequest
		expected string
	}{
		{
			"every setting and a limit per zone",
			DrainRequest{Pool: "web-1", Successor: "web-2", Settings: allSettings, Limit: capacity.NewLimit(new(3), nil)},
			"b57a80",
		},
		{"no successor and a total limit", DrainRequest{Pool: "web-1", Settings: timeoutOnly, Limit: totalLimit}, "210d0f"},
		{"no limit", DrainRequest{Pool: "web-1", Successor: "web-2", Settings: timeoutOnly}, "7f718d"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, hashConfig(cluster, test.request))
		})
	}
}
