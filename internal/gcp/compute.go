package gcp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/poolshift/poolshift/internal/retry"
)

// MachineType holds the resources of a machine type.
type MachineType struct {
	CPUs         int64 `json:"guestCpus"`
	MemoryMiB    int64 `json:"memoryMb"`
	SharedCore   bool  `json:"isSharedCpu"`
	Accelerators []struct {
		Type  string `json:"guestAcceleratorType"`
		Count int64  `json:"guestAcceleratorCount"`
	} `json:"accelerators"`
}

// FormatZonePath returns the path of a zone in the Compute API.
func FormatZonePath(project, zone string) string { return "projects/" + project + "/zones/" + zone }

// GetMachineType returns the resources of machineType in the zone at zonePath.
func (c *Client) GetMachineType(ctx context.Context, zonePath, machineType string) (MachineType, error) {
	machine, err := c.callCompute[MachineType](ctx, http.MethodGet, zonePath+"/machineTypes/"+machineType)
	if IsNotFound(err) {
		err = fmt.Errorf("machineType: there is no %s in %s", machineType, zonePath)
	}
	return machine, err
}

// ResourceExists reports whether the Compute resource at path exists.
func (c *Client) ResourceExists(ctx context.Context, path string) (bool, error) {
	_, err := c.callCompute[struct{}](ctx, http.MethodGet, path)
	if IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// ImageHasUEFI reports whether the image at path, or the latest image of the family at path, can boot a Shielded VM.
func (c *Client) ImageHasUEFI(ctx context.Context, path string) (bool, error) {
	type feature struct{ Type string }
	image, err := c.callCompute[struct{ GuestOSFeatures []feature }](ctx, http.MethodGet, path)
	return slices.Contains(image.GuestOSFeatures, feature{"UEFI_COMPATIBLE"}), err
}

// Disk describes a zonal disk.
type Disk struct {
	Project, Zone, Name, Type string
	SizeGb                    int
	// KMSKey is empty for a disk that is encrypted with a Google-managed key.
	KMSKey string
	// AttachedInstance is the name of a VM that has the disk attached, or empty.
	AttachedInstance string
}

// Path returns the disk's path in the Compute API, which is also its ID in the provider.
func (d Disk) Path() string { return FormatZonePath(d.Project, d.Zone) + "/disks/" + d.Name }

// TrimKeyVersion returns the KMS key that version belongs to. Compute Engine reports a disk's key as a key version.
func TrimKeyVersion(version string) string {
	key, _, _ := strings.Cut(version, "/cryptoKeyVersions/")
	return key
}

// ListDisksByName returns the zonal disks with the given name in all zones of project.
func (c *Client) ListDisksByName(ctx context.Context, project, name string) ([]Disk, error) {
	type page struct {
		NextPageToken string
		Items         map[string]struct {
			Disks []struct {
				Zone, Type        string
				SizeGb            int `json:"sizeGb,string"`
				DiskEncryptionKey struct{ KMSKeyName string }
				Users             []string
			}
		}
	}
	var disks []Disk
	// returnPartialSuccess omits an unavailable zone instead of failing the request.
	query := url.Values{"filter": {fmt.Sprintf("name = %q", name)}, "returnPartialSuccess": {"true"}}
	for {
		response, err := c.callCompute[page](ctx, http.MethodGet, "projects/"+project+"/aggregated/disks?"+query.Encode())
		if err != nil {
			return nil, err
		}
		for _, scope := range response.Items {
			for _, item := range scope.Disks {
				disk := Disk{
					Project: project, Zone: path.Base(item.Zone), Name: name, Type: path.Base(item.Type),
					SizeGb: item.SizeGb, KMSKey: TrimKeyVersion(item.DiskEncryptionKey.KMSKeyName),
				}
				if len(item.Users) > 0 {
					disk.AttachedInstance = path.Base(item.Users[0])
				}
				if item.Zone != "" {
					disks = append(disks, disk)
				}
			}
		}
		if response.NextPageToken == "" {
			return disks, nil
		}
		query.Set("pageToken", response.NextPageToken)
	}
}

// ReadSerialOutput returns the output of the named VM's first serial port from the offset start, and the next offset.
func (c *Client) ReadSerialOutput(ctx context.Context, zonePath, name string, start int64) (string, int64, error) {
	type serialPortOutput struct {
		Contents string
		Next     int64 `json:"next,string"`
	}
	portPath := fmt.Sprintf("%s/instances/%s/serialPort?port=1&start=%d", zonePath, name, start)
	output, err := c.callCompute[serialPortOutput](ctx, http.MethodGet, portPath)
	return output.Contents, max(start, output.Next), err
}

// DeleteInstance deletes the named VM, if it exists, and waits until the deletion is complete.
func (c *Client) DeleteInstance(ctx context.Context, zonePath, name string) error {
	path := zonePath + "/instances/" + name
	if _, err := c.callCompute[struct{}](ctx, http.MethodDelete, path); err != nil {
		if IsNotFound(err) {
			return nil
		}
		return err
	}
	return retry.PollUntil(ctx, func() (string, error) {
		if exists, err := c.ResourceExists(ctx, path); !exists {
			return "", err
		}
		return name + " to be deleted", nil
	})
}
