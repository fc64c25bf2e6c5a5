package network

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// Spec holds the network's options, in Go or in config.
type Spec struct {
	// Uses a network that is managed elsewhere. All other options except `webhookPorts` are then rejected.
	Existing *Existing `json:"existing"`
	// The address range of the cluster's nodes. The default has 4,092 usable addresses.
	Nodes string `json:"nodes" default:"10.0.0.0/20"`
	// NodesInput sets Nodes from an output.
	NodesInput pulumi.StringInput
	// The address range of the cluster's pods. The default fits 1,024 nodes of 110 pods, so 512 nodes can rotate at
	// once. It cannot be changed while the cluster exists.
	Pods string `json:"pods" default:"10.4.0.0/14"`
	// PodsInput sets Pods from an output.
	PodsInput pulumi.StringInput
	// The address range of the cluster's Services. It cannot be changed while the cluster exists.
	Services string `json:"services" default:"10.8.0.0/20"`
	// ServicesInput sets Services from an output.
	ServicesInput pulumi.StringInput
	// The VMs' address ranges, by region. An unlisted region gets a /20 of 10.128.0.0/9 that is derived from its name.
	VMRanges map[string]string `json:"vmRanges"`
	// VMRangesInput sets VMRanges from an output.
	VMRangesInput pulumi.StringMapInput
	// Gives private nodes and VMs outbound internet access through Cloud NAT.
	NAT *bool `json:"nat" default:"true"`
	// Lets Identity-Aware Proxy reach the VMs on port 22, for `gcloud compute ssh --tunnel-through-iap`.
	IAPSSH bool `json:"iapSsh"`
	// TCP ports of pods that a private cluster's control plane may connect to, in addition to 443 and 10250. List the
	// ports of admission webhooks, such as 8443.
	WebhookPorts []int `json:"webhookPorts" range:"1,65535" limit:"64"`
}

// Existing identifies a network that is managed elsewhere.
type Existing struct {
	// The VPC's name.
	Network pulumi.StringInput `json:"network" required:"true" secret:"true"`
	// The subnet's name, in the region of the cluster and of each VM that sets no `subnetwork`.
	Subnetwork pulumi.StringInput `json:"subnetwork" required:"true"`
	// The host project of a Shared VPC. Its admin must have shared the subnet with GKE's service agents.
	HostProject pulumi.StringInput `json:"hostProject" secret:"true"`
	// The subnet's secondary range for pods. If it is unset, GKE creates one, which is not possible in a Shared VPC.
	PodRange pulumi.StringInput `json:"podRange"`
	// The subnet's secondary range for Services.
	ServiceRange pulumi.StringInput `json:"serviceRange"`
}

// Validate reports every problem with the spec, for a cluster in clusterRegion (empty for none) and VMs in vmRegions.
func (s Spec) Validate(clusterRegion string, vmRegions []string) error {
	_, problems := s.normalize(clusterRegion, vmRegions)
	return problems.Err()
}

func (s Spec) normalize(clusterRegion string, vmRegions []string) (Spec, validate.Problems) {
	setKeys := specs.ListSetKeys(s)
	s, problems := specs.Normalize(s)
	if s.Existing == nil {
		s.validateRanges(&problems, vmRegions)
		return s, problems
	}
	for _, key := range setKeys {
		if key != "existing" && key != "webhookPorts" {
			problems.Addf(key, "cannot be set on an existing network, which its owner configures")
		}
	}
	problems.CheckName("existing.network", specs.ConstantString(s.Existing.Network), maxNameLength)
	problems.CheckName("existing.subnetwork", specs.ConstantString(s.Existing.Subnetwork), maxNameLength)
	if s.Existing.HostProject != nil && s.Existing.PodRange == nil && clusterRegion != "" {
		problems.Addf("existing.podRange", "required in a Shared VPC")
	}
	return s, problems
}

// validateRanges requires the address ranges of a normalized spec to be well-formed and disjoint.
func (s Spec) validateRanges(problems *validate.Problems, vmRegions []string) {
	rangeByPath := map[string]string{"nodes": s.Nodes, "pods": s.Pods, "services": s.Services}
	for region, cidr := range s.VMRanges {
		rangeByPath[validate.JoinPath("vmRanges", region)] = cidr
	}
	// While VMRangesInput is unresolved, it is not known which regions get the default range.
	if s.VMRangesInput == nil || len(s.VMRanges) > 0 {
		for _, region := range vmRegions {
			rangeByPath[validate.JoinPath("vmRanges", region)] = selectVMRange(s.VMRanges, region)
		}
	}
	pathByPrefix := map[netip.Prefix]string{}
	for _, path := range slices.Sorted(maps.Keys(rangeByPath)) {
		prefix, isValid := problems.CheckCIDR(path, rangeByPath[path])
		if !isValid {
			continue
		}
		for other, otherPath := range pathByPrefix {
			if prefix.Overlaps(other) {
				problems.Addf(path, "%s overlaps %s (%s)", prefix, validate.MarkPublic(otherPath), other)
			}
		}
		pathByPrefix[prefix] = path
		// Each node is allocated a /24 at the default maxPodsPerNode.
		if path == "pods" && prefix.Bits() > 21 {
			problems.Addf(path, "%s is too small for a rotation; use a /21 or larger", prefix)
		}
	}
	for _, region := range slices.Sorted(maps.Keys(s.VMRanges)) {
		problems.CheckRegion(validate.JoinPath("vmRanges", region), region)
	}
}

// getVMRange returns the address range of the VMs in region. s must be normalized.
func (s Spec) getVMRange(region string) pulumi.StringInput {
	if s.VMRangesInput == nil {
		return pulumi.String(selectVMRange(nil, region))
	}
	return specs.ConvertInput[pulumi.StringOutput](s.VMRangesInput, func(rangeByRegion map[string]string) string {
		return selectVMRange(rangeByRegion, region)
	})
}

// selectVMRange returns the configured range of region, or else its default. The default depends only on the region's
// name, so that adding a region does not renumber the others.
func selectVMRange(rangeByRegion map[string]string, region string) string {
	if cidr := rangeByRegion[region]; cidr != "" {
		return cidr
	}
	sum := sha256.Sum256([]byte(region))
	return fmt.Sprintf("10.%d.%d.0/20", sum[0]|0x80, sum[1]&0xf0)
}
