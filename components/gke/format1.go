package gke

import (
	"slices"
	"time"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/engine"
)

// Format 1 stored a pool's drain settings in its resource options: each flag as a no-op delete hook, and the drain
// timeout as an addition to the delete timeout. The first update rewrites a pool's options, but the same update may
// remove the pool, and the engine does not delete a resource whose hooks are not registered.
const (
	noDrainFlag = "poolshift:gke:no-drain"
	forceFlag   = "poolshift:gke:force"
	noSurgeFlag = "poolshift:gke:no-surge"
)

var format1Flags = []string{noDrainFlag, forceFlag, noSurgeFlag}

// decodeFormat1Settings returns nil unless the pool that step deletes was last written in format 1.
func decodeFormat1Settings(step engine.Step) *plan.Settings {
	timeout, _ := time.ParseDuration(step.Options.GetCustomTimeouts().GetDelete())
	if timeout <= operationTimeout {
		return nil
	}
	hasFlag := func(flag string) bool { return slices.Contains(step.Options.GetHooks().GetBeforeDelete(), flag) }
	settings := plan.Settings{Disabled: hasFlag(noDrainFlag), Force: hasFlag(forceFlag), NoSurge: hasFlag(noSurgeFlag)}
	settings.Timeout.Duration = timeout - operationTimeout
	return &settings
}
