package load

import (
	"slices"
	"time"
)

// ReadinessCount is an object's number of pods or endpoints from Time until the next count. It excludes
// those that are terminating or have terminated.
type ReadinessCount struct {
	Time         time.Time
	Ready, Total int
}

// History holds every count of one object, oldest first.
type History []ReadinessCount

// MinReady returns the minimum number of Ready pods or endpoints.
func (h History) MinReady() int { return slices.MinFunc(h, compareReady).Ready }

// MaxReady returns the maximum number of Ready pods or endpoints.
func (h History) MaxReady() int { return slices.MaxFunc(h, compareReady).Ready }

// MaxTotal returns the maximum number of pods or endpoints, Ready or not.
func (h History) MaxTotal() int {
	return slices.MaxFunc(h, func(a, b ReadinessCount) int { return a.Total - b.Total }).Total
}

// Last returns the current count.
func (h History) Last() ReadinessCount { return h[len(h)-1] }

func compareReady(a, b ReadinessCount) int { return a.Ready - b.Ready }
