package validate

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	namePattern       = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	regionPattern     = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+$`)
	zonePattern       = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+-[a-z0-9]+$`)
	machinePattern    = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)+$`)
	emailPattern      = regexp.MustCompile(`^[^@\s]+@[^@\s]+\.[^@\s]+$`)
	kmsKeyPattern     = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$`)
	labelKeyPattern   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValuePattern = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	projectPattern    = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$`)
	metadataPattern   = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
)

// The format checks accept an empty value: it is either unset or an unresolved output.

// CheckPattern requires value to match pattern. expectedFormat describes pattern in the message.
func (p *Problems) CheckPattern(path, value string, pattern *regexp.Regexp, expectedFormat string) {
	if value != "" && !pattern.MatchString(value) {
		p.Addf(path, "%.80q is not %s", value, MarkPublic(expectedFormat))
	}
}

// CheckName requires a name that Google Cloud accepts, of at most maxLength characters.
func (p *Problems) CheckName(path, value string, maxLength int) {
	if value != "" && (len(value) > maxLength || !namePattern.MatchString(value)) {
		p.Addf(path, "%.80q is not a valid name: use at most %d lower-case letters, digits and hyphens, "+
			"starting with a letter and not ending with a hyphen", value, MarkPublic(maxLength))
	}
}

// CheckProject requires a Google Cloud project's ID.
func (p *Problems) CheckProject(path, value string) {
	p.CheckPattern(path, value, projectPattern, "a project ID, such as acme-prod (not its name or number)")
}

// CheckZone requires a Compute Engine zone.
func (p *Problems) CheckZone(path, value string) {
	p.CheckPattern(path, value, zonePattern, "a zone, such as europe-west1-b")
}

// CheckRegion requires a Compute Engine region.
func (p *Problems) CheckRegion(path, value string) {
	p.CheckPattern(path, value, regionPattern, "a region, such as europe-west1")
}

// CheckLocation requires a region or a zone.
func (p *Problems) CheckLocation(path, value string) {
	if !IsZone(value) {
		p.CheckPattern(path, value, regionPattern, "a region or a zone, such as europe-west1 or europe-west1-b")
	}
}

// CheckMachineType requires a well-formed machine type name.
func (p *Problems) CheckMachineType(path, value string) {
	p.CheckPattern(path, value, machinePattern, "a machine type, such as e2-standard-4")
}

// CheckEmail requires an email address, which is how service accounts and groups are named.
func (p *Problems) CheckEmail(path, value string) {
	p.CheckPattern(path, value, emailPattern, "an email address")
}

// CheckKMSKey requires the full name of a Cloud KMS key.
func (p *Problems) CheckKMSKey(path, value string) {
	p.CheckPattern(path, value, kmsKeyPattern, "a key name of the form projects/P/locations/L/keyRings/R/cryptoKeys/K")
}

// CheckCIDR requires an IPv4 range, in CIDR notation. It returns the range and whether it is valid.
func (p *Problems) CheckCIDR(path, value string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(value)
	switch {
	case value == "":
	case err != nil || !prefix.Addr().Is4():
		p.Addf(path, "%.80q is not an IPv4 range, such as 10.0.0.0/20 (one address is /32)", value)
	case prefix != prefix.Masked():
		p.Addf(path, "%s has host bits set; did you mean %s?", value, prefix.Masked())
	default:
		return prefix, true
	}
	return netip.Prefix{}, false
}

// CheckCloudLabels requires valid Google Cloud resource labels.
func (p *Problems) CheckCloudLabels(path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		isTooLong := max(utf8.RuneCountInString(key), utf8.RuneCountInString(labels[key])) > 63
		if isTooLong || !labelKeyPattern.MatchString(key) || !labelValuePattern.MatchString(labels[key]) {
			p.Addf(JoinPath(path, key), "a Google Cloud label's key and value are each at most 63 lower-case letters, "+
				"digits, hyphens and underscores, and the key starts with a letter")
		}
	}
}

// CheckNetworkTags requires valid network tags.
func (p *Problems) CheckNetworkTags(path string, tags []string) {
	for i, tag := range tags {
		p.CheckName(JoinIndex(path, i), tag, 63)
	}
}

// MaxInstanceNameLength is Compute Engine's limit on a VM's name.
const MaxInstanceNameLength = 63

// MaxMetadataValueBytes is Compute Engine's limit on one metadata value, in bytes.
const MaxMetadataValueBytes = 256 << 10

// CheckMetadata requires valid instance metadata that has none of reservedKeys, and values of at most maxValueBytes.
// Its messages never quote a value.
func (p *Problems) CheckMetadata(path string, metadata map[string]string, maxValueBytes int, reservedKeys ...string) {
	totalBytes := 0
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		totalBytes += len(key) + len(metadata[key])
		switch keyPath := JoinPath(path, key); {
		case !metadataPattern.MatchString(key):
			p.Addf(keyPath, "a metadata key is at most 128 letters, digits, hyphens and underscores")
		case slices.Contains(reservedKeys, key):
			p.Addf(keyPath, "this key is reserved; remove it")
		case len(metadata[key]) > maxValueBytes:
			p.Addf(keyPath, "the value exceeds Google's limit of %d KiB", MarkPublic(maxValueBytes>>10))
		}
	}
	if totalBytes > 512<<10 {
		p.Addf(path, "the total size of the entries exceeds Google's limit of 512 KiB")
	}
}

// IsZone reports whether a location is a zone.
func IsZone(location string) bool { return zonePattern.MatchString(location) }

// GetRegion returns the region of a zone. It returns any other location unchanged.
func GetRegion(location string) string {
	if !IsZone(location) {
		return location
	}
	region, _, _ := strings.CutLast(location, "-")
	return region
}
