package vm

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/rotation"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rebuild"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// The values of Spec.PublicAddress and Spec.PrivateAddress, besides an IP address.
const (
	None      pulumi.String = "none"
	Ephemeral pulumi.String = "ephemeral"
	Static    pulumi.String = "static"
)

// Spec specifies a VM, in Go or in config. Each option's change tag determines whether an edit rebuilds the VM. The
// paths and defaults of the options that cause a rebuild are part of the hash, and must never change.
type Spec struct {
	// The VM's zone.
	Zone pulumi.StringInput `json:"zone" change:"rotates" required:"true"`
	// The Compute Engine machine type.
	MachineType pulumi.StringInput `json:"machineType" change:"rotates" required:"true"`
	// An image or an image family, as `project/name` or a full path. Each rebuild uses the family's newest image, but a
	// new image does not cause a rebuild.
	Image pulumi.StringInput `json:"image" change:"rotates" required:"true" reference:"true"`
	// The boot disk's size; the image's if unset. The boot disk is deleted at each rebuild.
	DiskSizeGb int `json:"diskSizeGb" change:"rotates" range:"10,65536"`
	// The boot disk's type. If unset, `pd-balanced`, or `hyperdisk-balanced` on machine types that require it.
	DiskType string `json:"diskType" change:"rotates" enum:"pd-standard,pd-balanced,pd-ssd,hyperdisk-balanced"`
	// The Cloud KMS key that encrypts the boot disk.
	DiskKMSKey pulumi.StringInput `json:"diskKmsKey" change:"rotates" reference:"true"`
	// The subnet's path. In a stack's config, omit it to use the stack's own network.
	Subnetwork pulumi.StringInput `json:"subnetwork" change:"rotates" reference:"true"`
	// A script that runs at each boot.
	StartupScript pulumi.StringInput `json:"startupScript" change:"rotates" secret:"true" verbatim:"true"`
	// The VM's service account. If unset, the VM has none.
	ServiceAccount pulumi.StringInput `json:"serviceAccount" change:"rotates" reference:"true"`
	// The service account's OAuth scopes, as URLs or as their last path segment.
	OAuthScopes []string `json:"oauthScopes" change:"rotates" default:"https://www.googleapis.com/auth/cloud-platform"`
	// OAuthScopesInput supplies OAuthScopes as an output.
	OAuthScopesInput pulumi.StringArrayInput
	// Uses a Spot VM, which stops when it is preempted.
	Spot bool `json:"spot" change:"rotates"`
	// Attaches GPUs.
	GPU *GPU `json:"gpu" change:"rotates"`
	// Shielded VM secure boot. Disable it for unsigned kernel modules, such as most GPU drivers, or for an image
	// without UEFI.
	SecureBoot *bool `json:"secureBoot" change:"rotates" default:"true"`
	// `ephemeral`; `static`, for an address that Poolshift reserves and keeps across rebuilds; or a reserved IP
	// address.
	PrivateAddress pulumi.StringInput `json:"privateAddress" change:"rotates" default:"ephemeral"`

	// `none`, `ephemeral`, `static`, or a reserved IP address.
	PublicAddress pulumi.StringInput `json:"publicAddress" change:"in place" default:"none"`
	// Disks that persist across rebuilds, by device name. They are never deleted, not even by `pulumi destroy`.
	DataDisks map[string]DataDisk `json:"dataDisks" change:"in place" limit:"32"`
	// Instance metadata.
	Metadata pulumi.StringMapInput `json:"metadata" change:"in place" secret:"true"`
	// Google Cloud labels.
	Labels pulumi.StringMapInput `json:"labels" change:"in place" limit:"63" secret:"true"`
	// Network tags.
	Tags pulumi.StringArrayInput `json:"tags" change:"in place" limit:"64" secret:"true"`
	// Controls SSH access through IAM.
	OSLogin *bool `json:"osLogin" change:"in place" default:"true"`
	// How long a create-first rebuild waits for the new VM's startup script to finish. The old VM is deleted only if
	// the script succeeds. `0s` disables the wait.
	StartupTimeout *time.Duration `json:"startupTimeout" change:"in place" default:"30m"`
	// When to rebuild without an edit.
	Rotation rotation.Policy `json:"rotation" change:"in place"`
	// Fields of pulumi-gcp's `compute.Instance` that have no option, under the provider's field names.
	ExtraFields map[string]any `json:"extra" change:"rotates"`
}

// GPU describes a VM's GPUs.
type GPU struct {
	// The accelerator type, such as `nvidia-tesla-t4`.
	Type string `json:"type" required:"true"`
	// The number of GPUs.
	Count int `json:"count" default:"1" range:"1,16"`
}

// DataDisk describes a disk that persists across rebuilds. It appears as /dev/disk/by-id/google-<device name>.
type DataDisk struct {
	// The size. It can grow, and cannot shrink.
	SizeGb int `json:"sizeGb" required:"true" range:"4,65536"`
	// The type, which cannot change. If unset, the balanced type that the machine type supports.
	Type string `json:"type" enum:"pd-standard,pd-balanced,pd-ssd,hyperdisk-balanced,hyperdisk-throughput"`
	// The Cloud KMS key that encrypts the disk. It cannot change.
	KMSKey pulumi.StringInput `json:"kmsKey" reference:"true"`
}

var (
	familyPattern = regexp.MustCompile(`^projects/([^/]+)/global/images/family/([^/]+)$`)
	subnetPattern = regexp.MustCompile(`^(https://\S+/)?projects/[^/]+/regions/([^/]+)/subnetworks/[^/]+$`)
)

// Validate returns all validation errors in the spec. It skips values that are outputs of other resources.
func (s Spec) Validate() error {
	_, problems := s.normalize()
	return problems.Err()
}

// validateOutputs validates the options that are outputs, once they have resolved.
func (s Spec) validateOutputs(ctx *pulumi.Context, name string) gate.Gate {
	return specs.ValidateOutputs(ctx, fmt.Sprintf("VM %q", name), &s, (*Spec).Validate)
}

func (s Spec) normalize() (Spec, validate.Problems) {
	s, problems := specs.Normalize(s)
	s.OAuthScopesInput = specs.ConvertInput[pulumi.StringArrayOutput](s.OAuthScopesInput, gcp.ExpandScopes)
	zone, machineType := specs.ConstantString(s.Zone), specs.ConstantString(s.MachineType)
	subnetwork := specs.ConstantString(s.Subnetwork)
	problems.CheckZone("zone", zone)
	problems.CheckMachineType("machineType", machineType)
	problems.CheckPattern("image", specs.ConstantString(s.Image), rebuild.ImagePattern,
		"an image or family, such as debian-cloud/debian-12")
	problems.AddNested("diskType", gcp.ValidateDiskType(machineType, s.DiskType))
	problems.CheckKMSKey("diskKmsKey", specs.ConstantString(s.DiskKMSKey))
	problems.CheckPattern("subnetwork", subnetwork, subnetPattern, "of the form projects/P/regions/R/subnetworks/S")
	match := subnetPattern.FindStringSubmatch(subnetwork)
	if match != nil && zone != "" && match[2] != validate.GetRegion(zone) {
		problems.Addf("subnetwork", "is not in the region of zone %s", zone)
	}
	if len(specs.ConstantString(s.StartupScript)) > validate.MaxMetadataValueBytes {
		problems.Addf("startupScript", "exceeds Compute Engine's limit of 256 KiB")
	}
	if *s.StartupTimeout < 0 || *s.StartupTimeout > 24*time.Hour {
		problems.Addf("startupTimeout", "%s is outside 0s to 24h", *s.StartupTimeout)
	}
	problems.CheckEmail("serviceAccount", specs.ConstantString(s.ServiceAccount))
	validateAddress(&problems, "privateAddress", s.PrivateAddress, Ephemeral, Static)
	validateAddress(&problems, "publicAddress", s.PublicAddress, None, Ephemeral, Static)
	problems.CheckMetadata("metadata", specs.ConstantStringMap(s.Metadata), validate.MaxMetadataValueBytes,
		"startup-script", osLoginKey)
	problems.CheckCloudLabels("labels", specs.ConstantStringMap(s.Labels))
	problems.CheckNetworkTags("tags", specs.ConstantStringList(s.Tags))
	problems.AddNested("rotation", s.Rotation.Validate())
	for _, device := range slices.Sorted(maps.Keys(s.DataDisks)) {
		path := validate.JoinPath("dataDisks", device)
		problems.CheckName(path, device, 30)
		problems.AddNested(path+".type", gcp.ValidateDiskType(machineType, s.DataDisks[device].Type))
		problems.CheckKMSKey(path+".kmsKey", specs.ConstantString(s.DataDisks[device].KMSKey))
	}
	if len(s.ExtraFields) > 0 && s.MachineType != nil {
		_, err := specs.MergeExtraFields(s.buildProviderInputs(pulumi.String("")), s.ExtraFields, nil, reservedInputs...)
		problems.AddNested("", err)
	}
	return s, problems
}

func validateAddress(problems *validate.Problems, path string, address pulumi.StringInput, keywords ...pulumi.String) {
	text := specs.ConstantString(address)
	if ip, _ := netip.ParseAddr(text); text != "" && !ip.Is4() && !slices.Contains(keywords, pulumi.String(text)) {
		problems.Addf(path, "%.80q is neither an IPv4 address nor one of %v", text, validate.MarkPublic(keywords))
	}
}

// isKeyword reports whether an address option is the constant keyword. An output is always treated as an IP address.
func isKeyword(address pulumi.StringInput, keyword pulumi.String) bool {
	return specs.ConstantString(address) == string(keyword)
}

// isDeleteFirst reports whether a rebuild must delete the old VM before it creates the new one. s must be normalized.
func (s Spec) isDeleteFirst() bool { return len(s.listExclusiveResources()) > 0 }

// listExclusiveResources describes the addresses and disks that only one VM at a time can use. s must be normalized.
func (s Spec) listExclusiveResources() []string {
	var resources []string
	if !isKeyword(s.PublicAddress, None) && !isKeyword(s.PublicAddress, Ephemeral) {
		resources = append(resources, "its static public address")
	}
	if !isKeyword(s.PrivateAddress, Ephemeral) {
		resources = append(resources, "its static private address")
	}
	for _, device := range slices.Sorted(maps.Keys(s.DataDisks)) {
		resources = append(resources, "the data disk "+device)
	}
	return resources
}

// collectRotatingInputs returns the values whose change rebuilds the VM, by path. s must be normalized.
func (s Spec) collectRotatingInputs() map[string]any {
	values := specs.CollectRotatingValues(s)
	delete(values, "zone") // The zone is part of the rotation's scope.
	values["image"] = s.Image.ToStringOutput().ApplyT(func(image string) string {
		return familyPattern.ReplaceAllString(image, "$1/$2")
	})
	if s.DiskType != "" {
		values["diskType"] = gcpprovider.OmitDefaultDiskType(s.MachineType, s.DiskType)
	}
	return values
}
