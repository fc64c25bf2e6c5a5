package cloud

import (
	"fmt"
	"path"

	compute "google.golang.org/api/compute/v1"
)

// volumeDiskProvider implements kube.DiskProvider with the Compute disks of one project.
type volumeDiskProvider struct {
	store   *store
	project string
}

func (v volumeDiskProvider) formatDiskPath(name, zone string) string {
	return fmt.Sprintf("projects/%s/zones/%s/disks/%s", v.project, zone, name)
}

// CreateDisk creates the disk of a PersistentVolume. It records no event, because the write is made by the cluster and
// not by an API client.
func (v volumeDiskProvider) CreateDisk(name, zone, diskType string, sizeBytes int64) string {
	diskPath := v.formatDiskPath(name, zone)
	zoneLink := formatScopeLink(diskPath)
	v.store.withLock(func() {
		v.store.objects[diskPath] = &compute.Disk{
			Name:     name,
			SelfLink: computeLinkPrefix + diskPath,
			Zone:     zoneLink,
			Type:     zoneLink + "/diskTypes/" + diskType,
			SizeGb:   (sizeBytes + 1<<30 - 1) >> 30,
			Status:   "READY",
		}
	})
	return diskPath
}

// CheckAttachable accepts any machineType for a statically provisioned volume, because the store has no disk for it.
func (v volumeDiskProvider) CheckAttachable(name, zone, machineType string) (attachErr error) {
	v.store.withLock(func() {
		if disk, err := v.store.getObject[compute.Disk](v.formatDiskPath(name, zone)); err == nil {
			attachErr = validateMachineAndDisk(machineType, path.Base(disk.Type))
		}
	})
	return attachErr
}
