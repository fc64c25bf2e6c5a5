package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolshift/poolshift/internal/validate"
)

// CheckVersionSkew enforces GKE's rule: nodeVersion is not ahead of the control plane, and at most two minor versions
// behind. desiredControlPlane is what the same update may upgrade it to. A version may omit its last components.
func CheckVersionSkew(nodeVersion, currentControlPlane, desiredControlPlane string) error {
	node, _ := version.ParseGeneric(nodeVersion)
	controlPlane, _ := version.ParseGeneric(currentControlPlane)
	if node == nil || controlPlane == nil {
		return nil // A pool without a version gets the control plane's.
	}
	if desired, err := version.ParseGeneric(desiredControlPlane); err == nil && controlPlane.LessThan(desired) {
		if controlPlane = desired; len(desired.Components()) == 2 {
			node = version.MajorMinor(node.Major(), node.Minor())
		}
	}
	switch {
	case controlPlane.LessThan(node):
		return fmt.Errorf("version: %s is ahead of the control plane's %s; raise the cluster's version too",
			nodeVersion, controlPlane)
	case node.Minor()+2 < controlPlane.Minor():
		return fmt.Errorf("version: %s is more than two minor versions behind the control plane's %s; raise it",
			nodeVersion, controlPlane)
	}
	return nil
}

// ParseVersion parses a GKE version, which may omit its last components. Any other text gives the earliest version.
func ParseVersion(text string) *version.Version {
	if parsed, err := version.ParseSemantic(text); err == nil {
		return parsed
	}
	parsed, _ := version.ParseGeneric(text)
	return cmp.Or(parsed, version.MajorMinor(0, 0))
}

// IsVersionOffered reports whether offered has desired, or a version of which desired is the first components.
func IsVersionOffered(desired string, offered []string) bool {
	return slices.ContainsFunc(offered, func(other string) bool {
		return other == desired || strings.HasPrefix(other, desired+".") || strings.HasPrefix(other, desired+"-")
	})
}

// FindNearestOfferedVersion returns the earliest offered version from current to controlPlane that has current's minor
// version, or else current. GKE retires patch versions while nodes still run them.
func FindNearestOfferedVersion(current, controlPlane string, offered []string) string {
	lowest, highest := ParseVersion(current), ParseVersion(controlPlane)
	candidates := slices.DeleteFunc(append(slices.Clone(offered), controlPlane), func(other string) bool {
		parsed := ParseVersion(other)
		return parsed.Minor() != lowest.Minor() || parsed.LessThan(lowest) || highest.LessThan(parsed)
	})
	nearest := current
	for i, candidate := range candidates {
		if i == 0 || ParseVersion(candidate).LessThan(ParseVersion(nearest)) {
			nearest = candidate
		}
	}
	return nearest
}

// CheckBootDisk enforces the minimum disk size of the newest versions. Validation enforces that of the others.
func CheckBootDisk(sizeGb int64, nodeVersion string) error {
	const firstVersion, minSizeGb = "1.36.3-gke.1480000", 15
	var problems validate.Problems
	if sizeGb > 0 && sizeGb < minSizeGb && !ParseVersion(nodeVersion).LessThan(ParseVersion(firstVersion)) {
		problems.Addf("diskSizeGb", "from version %s on, GKE needs at least %d",
			validate.MarkPublic(firstVersion), validate.MarkPublic(minSizeGb))
	}
	return problems.Err()
}
