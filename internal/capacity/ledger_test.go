package capacity

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"
)

func TestCountPodAddresses(t *testing.T) {
	for _, test := range []struct {
		maxPods  int64
		expected int
	}{{8, 16}, {9, 32}, {32, 64}, {64, 128}, {110, 256}, {128, 256}, {129, 512}} {
		t.Run(fmt.Sprint("maxPodsPerNode=", test.maxPods), func(t *testing.T) {
			pool := &container.NodePool{MaxPodsConstraint: &container.MaxPodsConstraint{MaxPodsPerNode: test.maxPods}}
			assert.Equal(t, test.expected, countPodAddresses(pool))
		})
	}
}
