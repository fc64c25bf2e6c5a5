package gke

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// versionPattern rejects 1.3, which is how YAML parses an unquoted 1.30.
var versionPattern = regexp.MustCompile(`^1\.[0-9]{2,}(\.[0-9]+(-gke\.[0-9]+)?)?$`)

const versionFormat = `a GKE version, such as "1.33" or "1.33.5-gke.100" (quote it, or YAML drops a final 0)`

// Validate reports every problem of the spec. It cannot validate values that are other resources' outputs.
func (s PoolSpec) Validate() error {
	_, problems := s.normalize()
	return problems.Err()
}

// validateOutputs validates the outputs among the options once they have resolved.
func (a *NodePoolArgs) validateOutputs(ctx *pulumi.Context, name, key string) gate.Gate {
	return specs.ValidateOutputs(ctx, fmt.Sprintf("node pool %q", name), a, func(resolved *NodePoolArgs) error {
		_, err := resolved.normalize(key)
		return err
	})
}

func (a *NodePoolArgs) normalize(key string) (PoolSpec, error) {
	spec, problems := a.PoolSpec.normalize()
	problems.AddNested("key", validatePoolKey(key))
	if len(spec.After) > 0 || slices.Contains(a.AfterPools, nil) {
		problems.Addf("after", "keys are valid only in ClusterArgs.Pools; for NewNodePool, set AfterPools to non-nil "+
			"pools")
	}
	if a.Cluster.Name == nil || a.Cluster.Location == nil {
		problems.Addf("cluster", "needs a name and a location")
	}
	problems.CheckName("cluster.name", specs.ConstantString(a.Cluster.Name), maxClusterNameLength)
	problems.CheckLocation("cluster.location", specs.ConstantString(a.Cluster.Location))
	validateZones(&problems, spec.Zones, a.Cluster.Location)
	if spec.ServiceAccount == nil {
		spec.ServiceAccount = a.Cluster.NodeServiceAccount
	}
	if spec.ServiceAccount == nil {
		problems.Addf("serviceAccount", "required: GKE would use the default Compute account, which is often a "+
			"project editor; NewNodeAccount creates one with least privilege")
	}
	return spec, problems.Err()
}

// validatePoolKey returns an error unless key is a valid prefix of a pool's name.
func validatePoolKey(key string) error { return rotationstate.ValidateKey(key, maxPoolNameLength) }

// validateZones validates zones. If location is a constant, they must also be in its region.
func validateZones(problems *validate.Problems, zones pulumi.StringArrayInput, location pulumi.StringInput) {
	region := validate.GetRegion(specs.ConstantString(location))
	for i, zone := range specs.ConstantStringList(zones) {
		problems.CheckZone(validate.JoinIndex("zones", i), zone)
		if region != "" && zone != "" && validate.GetRegion(zone) != region {
			problems.Addf(validate.JoinIndex("zones", i), "%s is not in the cluster's region, %s", zone, region)
		}
	}
}

// normalize returns the spec with its demessages set and each value in canonical form, which the hash relies on.
func (s PoolSpec) normalize() (PoolSpec, validate.Problems) {
	s, problems := specs.Normalize(s)
	s.OAuthScopesInput = specs.ConvertInput[pulumi.StringArrayOutput](s.OAuthScopesInput, gcp.ExpandScopes)
	machineType := specs.ConstantString(s.MachineType)
	problems.AddNested("diskType", gcp.ValidateDiskType(machineType, s.DiskType))
	if specs.ConstantString(s.Reservation) == reservationAny {
		s.Reservation = nil
	}

	problems.CheckMachineType("machineType", machineType)
	validateZones(&problems, s.Zones, nil)
	problems.CheckKMSKey("diskKmsKey", specs.ConstantString(s.DiskKMSKey))
	problems.CheckPattern("version", specs.ConstantString(s.Version), versionPattern, versionFormat)
	problems.CheckEmail("serviceAccount", specs.ConstantString(s.ServiceAccount))
	problems.CheckNetworkTags("tags", specs.ConstantStringList(s.Tags))
	problems.CheckCloudLabels("resourceLabels", specs.ConstantStringMap(s.ResourceLabels))
	problems.CheckMetadata("metadata", specs.ConstantStringMap(s.Metadata), maxMetadataValueBytes, reservedMetadataKeys...)
	problems.CheckName("podRange", specs.ConstantString(s.PodRange), 63)
	problems.CheckName("replaces", specs.ConstantString(s.Replaces), 40)
	problems.AddNested("rotation", s.Rotation.Validate())
	s.validateSize(&problems)
	s.validateLabelsAndTaints(&problems)
	s.validateCombinations(&problems)
	problems.AddNested("", capacity.CheckBootDisk(int64(s.DiskSizeGb), specs.ConstantString(s.Version)))
	if len(s.ExtraFields) > 0 && s.MachineType != nil {
		// kubeletConfig is reserved because, without cpuCfsQuota, that block would disable CPU limits.
		reserved := slices.Concat(reservedPoolInputs,
			[]string{"project", "location", "cluster", "nodeConfig.serviceAccount", "nodeConfig.kubeletConfig"})
		_, err := specs.MergeExtraFields(s.toProviderInputs("", ClusterRef{}), s.ExtraFields, nil, reserved...)
		problems.AddNested("", err)
	}
	return s, problems
}

// GKE's limits on one metadata value, and on the total length of a pool's node labels.
const (
	maxMetadataValueBytes = 32 << 10
	maxLabelsLength       = 1024
)

// reservedMetadataKeys are keys that GKE uses to configure a node.
var reservedMetadataKeys = []string{
	"cluster-location", "cluster-name", "cluster-uid", "configure-sh", "containerd-configure-sh", "enable-os-login",
	"gci-ensure-gke-docker", "gci-metrics-enabled", "gci-update-strategy", "instance-template", "kube-env",
	"startup-script", "user-data", "disable-address-manager", "windows-startup-script-ps1", "common-psm1",
	"k8s-node-setup-psm1", "install-ssh-psm1", "user-profile-psm1",
}

func (s PoolSpec) validateSize(problems *validate.Problems) {
	switch a := s.Autoscaling; {
	case a == nil:
	case s.NodeCount != nil:
		problems.Addf("nodeCount", "set either nodeCount or autoscaling")
	case a.Min+a.Max > 0 && a.TotalMin+a.TotalMax > 0:
		problems.Addf("autoscaling", "set either min and max, or totalMin and totalMax")
	case a.Max+a.TotalMax == 0:
		problems.Addf("autoscaling", "needs max or totalMax")
	case a.Min > a.Max:
		problems.Addf("autoscaling.min", "%d is above max (%d)", a.Min, a.Max)
	case a.TotalMin > a.TotalMax:
		problems.Addf("autoscaling.totalMin", "%d is above totalMax (%d)", a.TotalMin, a.TotalMax)
	}
}

func (s PoolSpec) validateLabelsAndTaints(problems *validate.Problems) {
	labels, length := specs.ConstantStringMap(s.Labels), len(PoolLabel)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		length += len(key) + len(labels[key])
		if key == PoolLabel {
			problems.Addf(validate.JoinPath("labels", key), "Poolshift sets this label")
		}
		validateLabel(problems, validate.JoinPath("labels", key), key, labels[key])
	}
	if length > maxLabelsLength {
		problems.Addf("labels", "the keys and values together are over GKE's limit of %d characters",
			validate.MarkPublic(maxLabelsLength))
	}
	for i, taint := range s.Taints {
		path := validate.JoinIndex("taints", i)
		if taint.Key != "" {
			validateLabel(problems, path, taint.Key, taint.Value)
		}
		isDuplicate := slices.ContainsFunc(s.Taints[:i], func(other Taint) bool {
			return other.Key == taint.Key && other.Effect == taint.Effect
		})
		if isDuplicate {
			problems.Addf(path, "an earlier taint has this key and effect")
		}
	}
}

func validateLabel(problems *validate.Problems, path, key, value string) {
	if messages := content.IsLabelKey(key); len(messages) > 0 {
		problems.Addf(path, "bad key: %s", validate.MarkPublic(strings.Join(messages, "; ")))
	}
	if messages := content.IsLabelValue(value); len(messages) > 0 {
		problems.Addf(path, "bad value: %s", validate.MarkPublic(strings.Join(messages, "; ")))
	}
}

func (s PoolSpec) validateCombinations(problems *validate.Problems) {
	if s.Spot && s.Preemptible {
		problems.Addf("preemptible", "set either spot or preemptible")
	}
	if s.GPU != nil && (s.GPU.Sharing == "") != (s.GPU.MaxSharedClients == 0) {
		problems.Addf("gpu.sharing", "sharing and maxSharedClients go together")
	}
	if period := s.Kubelet.CPUCFSQuotaPeriod; period < time.Millisecond || period > time.Second {
		problems.Addf("kubelet.cpuCfsQuotaPeriod", "%s is outside 1ms to 1s", period)
	}
	problems.AddNested("drain", s.Drain.validateOptions())
	if s.Replaces != nil && !*s.Drain.Enabled {
		problems.Addf("replaces", "needs drain.enabled")
	}
	upgrade := s.Upgrade
	hasSurgeSettings := upgrade.MaxSurge != nil || upgrade.MaxUnavailable != 0
	switch {
	case upgrade.BlueGreen != nil && hasSurgeSettings:
		problems.Addf("upgrade", "set either blueGreen, or maxSurge and maxUnavailable")
	case upgrade.BlueGreen != nil && upgrade.BlueGreen.BatchNodeCount > 0 && upgrade.BlueGreen.BatchPercent > 0:
		problems.Addf("upgrade.blueGreen", "set either batchNodeCount or batchPercent")
	case upgrade.MaxSurge != nil && *upgrade.MaxSurge+upgrade.MaxUnavailable == 0:
		problems.Addf("upgrade", "maxSurge and maxUnavailable cannot both be 0")
	}
}

// collectHashInputs returns the values whose change rotates the pool, for a normalized spec.
func (s PoolSpec) collectHashInputs() map[string]any {
	values := specs.CollectRotatingValues(s)
	if s.DiskType != "" {
		values["diskType"] = gcpprovider.OmitDefaultDiskType(s.MachineType, s.DiskType)
	}
	if s.Metadata != nil {
		values["metadata"] = s.Metadata.ToStringMapOutput().ApplyT(removeDefaultMetadata)
	}
	return values
}

// removeDefaultMetadata returns a copy of metadata without the entry that is always sent, so that setting that entry
// explicitly does not change the hash.
func removeDefaultMetadata(metadata map[string]string) map[string]string {
	metadata = maps.Clone(metadata)
	if metadata[legacyEndpointsKey] == "true" {
		delete(metadata, legacyEndpointsKey)
	}
	return metadata
}
