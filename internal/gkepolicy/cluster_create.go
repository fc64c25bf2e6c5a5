package gkepolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"
)

// OwnershipMarkerPrefix starts the description of a cluster that Poolshift creates. It is a stored format.
//
// A create that fails or is killed can leave a cluster in GKE that is not in Pulumi's state, under the name that the
// next create needs. The prefix is followed by an ID that was stored before the create began, by which a later update
// recognizes that cluster as its own.
const OwnershipMarkerPrefix = "Made by Poolshift, for "

// ClusterCreate describes a cluster that is about to be created.
type ClusterCreate struct {
	Name, Location string
	// Network is a name or a path.
	Network string
	// ControlPlaneRange is empty for a cluster with public nodes.
	ControlPlaneRange string
	// Description is the ownership marker, unless the user has set a description.
	Description string
	// PreviousCACertificate identifies the cluster that this stack last used. It is nil if there was none.
	PreviousCACertificate *string
}

// CheckClusterCreate rejects a create that conflicts with one of existing, the clusters of the project. If the only
// conflict is an orphan of this stack's own failed create, it returns that cluster, which the caller must delete first.
func CheckClusterCreate(create ClusterCreate, existing []*container.Cluster) (orphan *container.Cluster, err error) {
	var sameName *container.Cluster
	for _, cluster := range existing {
		switch {
		case cluster.Name == create.Name && cluster.Location == create.Location:
			sameName = cluster
		case create.hasRangeConflict(cluster):
			return nil, fmt.Errorf("controlPlaneRange: overlaps the range of cluster %s in the same network; choose "+
				"another /28", cluster.Name)
		}
	}
	if sameName != nil && !create.isOwnOrphan(sameName) {
		return nil, fmt.Errorf("name: cluster %s in %s already exists and is not in Pulumi's state. Choose another "+
			"name, or attach to it with existing: true; if it is unused, delete it with `gcloud container clusters "+
			"delete`", sameName.Name, sameName.Location)
	}
	return sameName, nil
}

func (c ClusterCreate) hasRangeConflict(other *container.Cluster) bool {
	// A missing range parses as the zero prefix, which overlaps nothing.
	desiredRange, _ := netip.ParsePrefix(c.ControlPlaneRange)
	otherConfig := cmp.Or(other.PrivateClusterConfig, &container.PrivateClusterConfig{})
	otherRange, _ := netip.ParsePrefix(otherConfig.MasterIpv4CidrBlock)
	otherNetwork := cmp.Or(other.NetworkConfig, &container.NetworkConfig{}).Network
	isSameNetwork := strings.HasSuffix(c.Network, otherNetwork) || path.Base(otherNetwork) == c.Network
	return isSameNetwork && otherRange.Overlaps(desiredRange)
}

// isOwnOrphan reports whether this stack started to create cluster, and it has no pool and was never in use.
func (c ClusterCreate) isOwnOrphan(cluster *container.Cluster) bool {
	hasOwnMarker := strings.HasPrefix(cluster.Description, OwnershipMarkerPrefix) &&
		cluster.Description == c.Description
	hasPools := slices.ContainsFunc(cluster.NodePools, func(pool *container.NodePool) bool {
		return pool.Name != "default-pool"
	})
	wasUsed := c.PreviousCACertificate != nil && cluster.MasterAuth != nil &&
		*c.PreviousCACertificate == cluster.MasterAuth.ClusterCaCertificate
	return hasOwnMarker && !hasPools && !wasUsed
}
