package gkepolicy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
)

// VersionRequest is the input of ChooseNodeVersion.
type VersionRequest struct {
	// Cluster is the cluster as GKE reports it at Now.
	Cluster *container.Cluster
	Now     time.Time
	// ConfiguredVersion is the pool's version option. Empty means the control plane's version.
	ConfiguredVersion string
	AutoUpgrade       bool
	DiskSizeGb        int64
	// Predecessor is the name of the pool in Pulumi's state, if any, and PredecessorConfiguredVersion is the version
	// option with which it was created.
	Predecessor, PredecessorConfiguredVersion string
	// IsScheduled is true if the schedule is the only reason for the rotation.
	IsScheduled bool
}

// VersionChoice is the result of ChooseNodeVersion.
type VersionChoice struct {
	// Override replaces the configured version if it is not empty.
	Override string
	// Warnings are also set if ChooseNodeVersion returns an error.
	Warnings []string
}

// ChooseNodeVersion chooses the version of a new generation, and rejects one that GKE would reject on create. It calls
// listVersions, which returns the node versions that GKE offers, unless the version matches the control plane's.
func ChooseNodeVersion(request VersionRequest, listVersions func() ([]string, error)) (VersionChoice, error) {
	choice := inheritVersion(request)
	controlPlaneVersion := request.Cluster.CurrentMasterVersion
	version := cmp.Or(choice.Override, request.ConfiguredVersion)
	if !capacity.IsVersionOffered(version, []string{"", controlPlaneVersion}) {
		switch offered, err := listVersions(); {
		case err != nil:
			choice.Warnings = append(choice.Warnings,
				fmt.Sprintf("cannot check whether GKE still offers the pool's version: %v", err))
		case capacity.IsVersionOffered(version, offered):
		case choice.Override != "":
			choice.Override = capacity.FindNearestOfferedVersion(version, controlPlaneVersion, offered)
			choice.Warnings = append(choice.Warnings,
				fmt.Sprintf("GKE no longer offers %s, so the new pool gets %s", version, choice.Override))
		default:
			return choice, fmt.Errorf("version: GKE does not offer %s; set only the minor version, or unset it to use "+
				"the control plane's version", version)
		}
	}
	version = cmp.Or(choice.Override, request.ConfiguredVersion, controlPlaneVersion)
	return choice, capacity.CheckBootDisk(request.DiskSizeGb, version)
}

// inheritVersion overrides the version with the predecessor's if the rotation must not change it. It also warns if an
// unscheduled rotation ignores a maintenance exclusion.
func inheritVersion(request VersionRequest) VersionChoice {
	cluster, configured := request.Cluster, request.ConfiguredVersion
	index := slices.IndexFunc(cluster.NodePools, func(pool *container.NodePool) bool {
		return pool.Name == request.Predecessor
	})
	if index < 0 {
		return VersionChoice{}
	}
	running := cluster.NodePools[index].Version
	desired := cmp.Or(configured, cluster.CurrentMasterVersion)
	isMinorUpgrade := capacity.ParseVersion(running).Minor() < capacity.ParseVersion(desired).Minor()
	exclusion := FindActiveExclusion(cluster, request.Now)
	isExcluded := exclusion != nil && (!exclusion.AllowsPatches || isMinorUpgrade)
	isUpgradeDisabled := !request.AutoUpgrade && running != configured
	mustKeepVersion := isExcluded || isUpgradeDisabled
	if request.IsScheduled && mustKeepVersion {
		return VersionChoice{Override: running}
	}

	var choice VersionChoice
	if isExcluded {
		choice.Warnings = []string{fmt.Sprintf("%s lasts until %s, but postpones only scheduled rotations; this "+
			"rotation proceeds", exclusion, exclusion.End.Format(time.RFC3339))}
	}
	// A rotation does not downgrade to a pinned version that auto-upgrade has passed.
	isPinUnchanged := configured != "" && configured == request.PredecessorConfiguredVersion
	wasUpgraded := capacity.ParseVersion(configured).LessThan(capacity.ParseVersion(running))
	if request.AutoUpgrade && isPinUnchanged && wasUpgraded {
		choice.Override = running
	}
	return choice
}
