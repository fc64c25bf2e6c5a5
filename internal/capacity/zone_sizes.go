package capacity

import (
	"maps"
	"math"
	"slices"

	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// ZoneSizes holds a pool's node count by zone. Its methods return new values, and never modify the receiver.
type ZoneSizes map[string]int

// NewUniformSizes returns perZone nodes in each of pool's zones.
func NewUniformSizes(pool *container.NodePool, perZone int) ZoneSizes {
	sizes := ZoneSizes{}
	for _, zone := range pool.Locations {
		sizes[zone] = perZone
	}
	return sizes
}

// CountNodesByZone returns the sizes that nodes make up.
func CountNodesByZone(nodes []*corev1.Node) ZoneSizes {
	sizes := ZoneSizes{}
	for _, node := range nodes {
		sizes[kubestate.GetZone(node)]++
	}
	return sizes
}

// Total is the node count over all zones.
func (s ZoneSizes) Total() (sum int) {
	for _, count := range s {
		sum += count
	}
	return sum
}

// Max is the node count of the largest zone.
func (s ZoneSizes) Max() (largest int) {
	for _, count := range s {
		largest = max(largest, count)
	}
	return largest
}

// RaiseTo returns, for each zone, the larger of s and minimum.
func (s ZoneSizes) RaiseTo(minimum ZoneSizes) ZoneSizes {
	raised := ZoneSizes{}
	for _, sizes := range []ZoneSizes{s, minimum} {
		for zone, size := range sizes {
			raised[zone] = max(raised[zone], size)
		}
	}
	return raised
}

// CountMissing returns how many nodes s needs to reach target in every zone.
func (s ZoneSizes) CountMissing(target ZoneSizes) int { return s.RaiseTo(target).Total() - s.Total() }

// AddNodes returns the sum of s and added.
func (s ZoneSizes) AddNodes(added ZoneSizes) ZoneSizes {
	sum := s.RaiseTo(nil)
	for zone, count := range added {
		sum[zone] += count
	}
	return sum
}

// GrowToward adds up to maxAdded nodes to the zones that are below target, to preferredZones first.
func (s ZoneSizes) GrowToward(target ZoneSizes, maxAdded int, preferredZones []string) ZoneSizes {
	grown := s.RaiseTo(nil)
	for _, zone := range slices.Concat(preferredZones, slices.Sorted(maps.Keys(target))) {
		added := max(0, min(maxAdded, target[zone]-grown[zone]))
		grown[zone], maxAdded = grown[zone]+added, maxAdded-added
	}
	return grown
}

// ClampToLimit returns sizes within limit, with at least minTotal nodes if limit allows that. It adds to the smallest
// zones and takes from the largest.
func (s ZoneSizes) ClampToLimit(minTotal int, limit Limit) ZoneSizes {
	zones, sizes := slices.Sorted(maps.Keys(s)), maps.Clone(s)
	if len(zones) == 0 {
		return sizes
	}
	compareSizes := func(a, b string) int { return sizes[a] - sizes[b] }
	for _, zone := range zones {
		sizes[zone] = min(sizes[zone], limit.PerZone)
	}
	for sizes.Total() < min(minTotal, limit.Total, limit.PerZone*len(zones)) {
		sizes[slices.MinFunc(zones, compareSizes)]++
	}
	for sizes.Total() > limit.Total {
		sizes[slices.MaxFunc(zones, compareSizes)]--
	}
	return sizes
}

// ChooseUniformSize returns the one size for all zones that is nearest to s, within pool's limit.
func (s ZoneSizes) ChooseUniformSize(pool *container.NodePool) int {
	return min(s.Max(), GetPoolLimit(pool).Total/len(pool.Locations))
}

// maxNodesPerZone is GKE's limit on one pool.
const maxNodesPerZone = 1000

// Limit is the most nodes that a pool may have in one zone, and in total. The journal stores a hash of its JSON form.
type Limit struct{ PerZone, Total int }

// GetPoolLimit returns how far pool may be scaled up.
func GetPoolLimit(pool *container.NodePool) Limit {
	switch autoscaling := pool.Autoscaling; {
	case !HasAutoscaler(pool):
		return Limit{maxNodesPerZone, math.MaxInt}
	case autoscaling.TotalMaxNodeCount > 0:
		return Limit{min(maxNodesPerZone, int(autoscaling.TotalMaxNodeCount)), int(autoscaling.TotalMaxNodeCount)}
	default:
		return Limit{int(autoscaling.MaxNodeCount), math.MaxInt}
	}
}

// NewLimit returns the limit of a fixed size or of an autoscaler, or nil if both are nil.
func NewLimit(perZone *int, autoscaling *container.NodePoolAutoscaling) *Limit {
	switch {
	case perZone != nil:
		return &Limit{*perZone, math.MaxInt}
	case autoscaling != nil:
		return new(GetPoolLimit(&container.NodePool{Autoscaling: autoscaling}))
	}
	return nil
}

// IsExceededBy reports whether sizes has more nodes than the limit allows.
func (l Limit) IsExceededBy(sizes ZoneSizes) bool {
	return sizes.Max() > l.PerZone || sizes.Total() > l.Total
}
