package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

var (
	// imagePathPattern captures the project, and then either the family or the family and version of an image.
	imagePathPattern = regexp.MustCompile(
		`^projects/([^/]+)/global/images/(?:family/([a-z0-9-]+)|([a-z0-9-]+)-v(\d+))$`)
	nameFilterPattern = regexp.MustCompile(`^name = "([a-z0-9-]+)"$`)
)

// instanceAPI serves the Compute API's VMs and the images, addresses and disks that they use.
type instanceAPI struct {
	router *router
	store  *store
	faults *faultSet
	auth   *authorizer
}

func (a *instanceAPI) registerRoutes() {
	a.router.addRoute("GET "+globalRoute+"images/{image...}", noRoleRequired,
		func(r *http.Request, _ *emptyBody) (any, error) { return a.resolveImage(toResourcePath(r.URL.Path)) })
	collection[compute.Address]{
		router: a.router, store: a.store,
		kind: "address", route: regionalRoute + "addresses", writerRoles: vmWriterRoles,
		beforeCreate: a.prepareAddress,
		beforeDelete: func(_ string, address *compute.Address) error { return a.checkAddressUnused(address.Address) },
	}.registerRoutes()
	a.registerDiskRoutes()
	a.registerVMRoutes()
}

func (a *instanceAPI) registerDiskRoutes() {
	disks := collection[compute.Disk]{
		router: a.router, store: a.store, kind: "disk", route: zonalRoute + "disks", writerRoles: vmWriterRoles,
		beforeDelete: func(diskPath string, disk *compute.Disk) error {
			if len(disk.Users) > 0 {
				return newBadRequestError("%s is in use", diskPath)
			}
			return nil
		},
	}
	disks.registerRoutes()
	disks.addUpdateRoute("POST", "/resize",
		func(_ *http.Request, disk *compute.Disk, body *compute.DisksResizeRequest) error {
			disk.SizeGb = body.SizeGb
			return nil
		})
	a.router.addRoute("GET "+computeProjectRoute+"aggregated/disks", computeReaderRoles, a.listDisksByName)
}

func (a *instanceAPI) registerVMRoutes() {
	a.router.addRoute("GET "+zonalRoute+"instances/{name}/serialPort", computeReaderRoles, a.getSerialPortOutput)
	vms := collection[compute.Instance]{
		router: a.router, store: a.store, kind: "vm", route: zonalRoute + "instances", writerRoles: vmWriterRoles,
		beforeCreate: a.provisionVM,
		beforeDelete: a.releaseDisks,
	}
	vms.registerRoutes()
	vms.addUpdateRoute("POST", "/setMetadata", func(_ *http.Request, vm *compute.Instance, body *compute.Metadata) error {
		vm.Metadata = body
		return nil
	})
	vms.addUpdateRoute("POST", "/setTags", func(_ *http.Request, vm *compute.Instance, body *compute.Tags) error {
		vm.Tags = body
		return nil
	})
	vms.addUpdateRoute("POST", "/attachDisk",
		func(_ *http.Request, vm *compute.Instance, body *compute.AttachedDisk) error {
			if err := a.checkDiskAttachable(vm, body); err != nil {
				return err
			}
			vm.Disks = append(vm.Disks, body)
			a.attachDisk(vm, body)
			return nil
		})
	vms.addUpdateRoute("POST", "/detachDisk", func(r *http.Request, vm *compute.Instance, _ *emptyBody) error {
		a.detachDisk(vm, r.URL.Query().Get("deviceName"))
		return nil
	})
	vms.addUpdateRoute("POST", "/addAccessConfig",
		func(_ *http.Request, vm *compute.Instance, body *compute.AccessConfig) error {
			if err := a.assignExternalAddress(body); err != nil {
				return err
			}
			vm.NetworkInterfaces[0].AccessConfigs = []*compute.AccessConfig{body}
			return nil
		})
	vms.addUpdateRoute("POST", "/deleteAccessConfig", func(_ *http.Request, vm *compute.Instance, _ *emptyBody) error {
		vm.NetworkInterfaces[0].AccessConfigs = nil
		return nil
	})
}

// resolveImage accepts any image family in a project whose name ends in "-cloud", as the public image projects do. A
// family whose name contains "legacy" is not UEFI-compatible.
func (a *instanceAPI) resolveImage(imagePath string) (*compute.Image, error) {
	match := imagePathPattern.FindStringSubmatch(imagePath)
	if match == nil || !strings.HasSuffix(match[1], "-cloud") {
		return nil, newNotFoundError(imagePath)
	}
	project, family := match[1], match[2]+match[3]
	name := family + "-v" + cmp.Or(match[4], strconv.Itoa(20260101+a.faults.imageReleaseCount))
	image := &compute.Image{
		Name: name, Family: family, DiskSizeGb: 10,
		SelfLink: computeLinkPrefix + "projects/" + project + "/global/images/" + name,
	}
	if !strings.Contains(family, "legacy") {
		image.GuestOsFeatures = []*compute.GuestOsFeature{{Type: "UEFI_COMPATIBLE"}}
	}
	return image, nil
}

// prepareAddress allocates the IP of a new Address resource. Only an owner may create an external address.
func (a *instanceAPI) prepareAddress(r *http.Request, _ string, address *compute.Address) error {
	internal := address.AddressType == "INTERNAL"
	if !internal && !a.auth.hasRole(a.auth.getCaller(r), getProjectPath(r), ownerRoles...) {
		return newAPIError(http.StatusForbidden, "Required 'compute.addresses.create' permission")
	}
	address.Address = a.allocateIP(internal)
	return nil
}

func (a *instanceAPI) allocateIP(internal bool) string {
	if serial := a.store.allocateSerial(); internal {
		return fmt.Sprintf("10.128.%d.%d", serial/250, 2+serial%250)
	}
	return fmt.Sprintf("192.0.2.%d", 2+a.store.allocateSerial()%250)
}

func (a *instanceAPI) checkAddressUnused(ip string) error {
	hasExternalIP := func(access *compute.AccessConfig) bool { return access.NatIP == ip }
	for _, vm := range a.store.listObjects[compute.Instance]() {
		nic := vm.NetworkInterfaces[0]
		if nic.NetworkIP == ip || slices.ContainsFunc(nic.AccessConfigs, hasExternalIP) {
			return newBadRequestError("the address %s is in use by %s", ip, vm.Name)
		}
	}
	return nil
}

func (a *instanceAPI) assignExternalAddress(access *compute.AccessConfig) error {
	if err := a.checkAddressUnused(access.NatIP); err != nil {
		return err
	}
	access.Name, access.NetworkTier = "external-nat", "PREMIUM"
	access.NatIP = cmp.Or(access.NatIP, a.allocateIP(false))
	return nil
}

// listDisksByName implements disks.aggregatedList for a filter on the name. Its first page is empty, which is also
// possible in Compute Engine.
func (a *instanceAPI) listDisksByName(r *http.Request, _ *emptyBody) (any, error) {
	if err := checkServiceEnabled(a.store, r, "compute"); err != nil {
		return nil, err
	}
	filter := r.URL.Query().Get("filter")
	match := nameFilterPattern.FindStringSubmatch(filter)
	if match == nil {
		return nil, newBadRequestError(`the sandbox supports only the disk filter name = "NAME", got %q`, filter)
	}
	if r.URL.Query().Get("pageToken") == "" {
		return compute.DiskAggregatedList{NextPageToken: "more"}, nil
	}
	list := compute.DiskAggregatedList{Items: map[string]compute.DisksScopedList{}}
	for _, disk := range a.store.listObjects[compute.Disk]() {
		if disk.Name == match[1] && strings.HasPrefix(toResourcePath(disk.SelfLink), getProjectPath(r)+"/") {
			list.Items["zones/"+path.Base(disk.Zone)] = compute.DisksScopedList{Disks: []*compute.Disk{disk}}
		}
	}
	return list, nil
}

func (a *instanceAPI) checkDiskAttachable(vm *compute.Instance, attachment *compute.AttachedDisk) error {
	disk, err := a.store.getObject[compute.Disk](toResourcePath(attachment.Source))
	switch {
	case err != nil:
		return err
	case len(disk.Users) > 0:
		return newBadRequestError("the disk %s is in use by %s", disk.Name, path.Base(disk.Users[0]))
	case disk.Zone != vm.Zone:
		return newBadRequestError("the disk %s is in another zone", disk.Name)
	}
	return validateMachineAndDisk(path.Base(vm.MachineType), path.Base(disk.Type))
}

// attachDisk makes vm the user of the disk in attachment, and sets the output fields of attachment.
func (a *instanceAPI) attachDisk(vm *compute.Instance, attachment *compute.AttachedDisk) {
	disk := a.store.objects[toResourcePath(attachment.Source)].(*compute.Disk)
	disk.Users = []string{vm.SelfLink}
	attachment.Source, attachment.Type = disk.SelfLink, "PERSISTENT"
	attachment.DiskEncryptionKey = disk.DiskEncryptionKey
	attachment.Mode = cmp.Or(attachment.Mode, "READ_WRITE")
	attachment.DeviceName = cmp.Or(attachment.DeviceName, "persistent-disk-0")
}

func (a *instanceAPI) detachDisk(vm *compute.Instance, deviceName string) {
	vm.Disks = slices.DeleteFunc(vm.Disks, func(attachment *compute.AttachedDisk) bool {
		if attachment.DeviceName == deviceName {
			a.store.objects[toResourcePath(attachment.Source)].(*compute.Disk).Users = nil
		}
		return attachment.DeviceName == deviceName
	})
}

// releaseDisks detaches all disks of vm, and deletes those that have AutoDelete set.
func (a *instanceAPI) releaseDisks(_ string, vm *compute.Instance) error {
	for _, attachment := range slices.Clone(vm.Disks) {
		a.detachDisk(vm, attachment.DeviceName)
		if attachment.AutoDelete {
			delete(a.store.objects, toResourcePath(attachment.Source))
		}
	}
	return nil
}

// provisionVM validates a new VM, creates its boot disk, attaches its disks and assigns its addresses.
func (a *instanceAPI) provisionVM(r *http.Request, vmPath string, vm *compute.Instance) error {
	bootDisk, nic := vm.Disks[0], vm.NetworkInterfaces[0]
	image, err := a.resolveImage(toResourcePath(bootDisk.InitializeParams.SourceImage))
	if err != nil {
		return err
	}
	diskType := cmp.Or(bootDisk.InitializeParams.DiskType, "pd-standard")
	errs := []error{
		validateMachineAndDisk(path.Base(vm.MachineType), path.Base(diskType)),
		a.checkAddressUnused(nic.NetworkIP),
	}
	for _, account := range vm.ServiceAccounts {
		errs = append(errs, a.auth.checkActAsPermission(r, account.Email))
	}
	for _, attachment := range vm.Disks[1:] {
		errs = append(errs, a.checkDiskAttachable(vm, attachment))
	}
	for _, access := range nic.AccessConfigs {
		errs = append(errs, a.assignExternalAddress(access))
	}
	if len(image.GuestOsFeatures) > 0 {
		vm.ShieldedInstanceConfig = cmp.Or(vm.ShieldedInstanceConfig,
			&compute.ShieldedInstanceConfig{EnableVtpm: true, EnableIntegrityMonitoring: true})
	} else if vm.ShieldedInstanceConfig != nil {
		errs = append(errs, newBadRequestError("Shielded VM Config can only be set when using a UEFI-compatible disk"))
	}
	if a.faults.isEnabled(Stockout) {
		errs = append(errs, operationError{"ZONE_RESOURCE_POOL_EXHAUSTED"})
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}

	bootDisk.Source = strings.Replace(vmPath, "/instances/", "/disks/", 1)
	a.store.objects[bootDisk.Source] = &compute.Disk{
		Name:        vm.Name,
		SelfLink:    computeLinkPrefix + bootDisk.Source,
		Zone:        vm.Zone,
		Type:        diskType,
		SourceImage: image.SelfLink,
		SizeGb:      cmp.Or(bootDisk.InitializeParams.DiskSizeGb, image.DiskSizeGb),
	}
	bootDisk.InitializeParams = nil
	for _, attachment := range vm.Disks {
		a.attachDisk(vm, attachment)
	}
	a.configureNetworkInterface(nic)
	vm.Scheduling = cmp.Or(vm.Scheduling, &compute.Scheduling{})
	if slices.Contains(vm.Scheduling.NodeAffinities, nil) {
		vm.Scheduling.NodeAffinities = nil // The provider sends [null] for an empty list.
	}
	vm.Status = "RUNNING"
	vm.Tags, vm.Metadata = cmp.Or(vm.Tags, &compute.Tags{}), cmp.Or(vm.Metadata, &compute.Metadata{})
	if a.faults.isEnabled(LateVM) {
		return cmp.Or(a.store.insertObject("vm", vmPath, vm), error(operationError{"INTERNAL_ERROR"}))
	}
	return nil
}

func (a *instanceAPI) configureNetworkInterface(nic *compute.NetworkInterface) {
	nic.Name, nic.NetworkIP, nic.StackType = "nic0", cmp.Or(nic.NetworkIP, a.allocateIP(true)), "IPV4_ONLY"
	nic.Subnetwork = computeLinkPrefix + toResourcePath(nic.Subnetwork)
	if subnet, err := a.store.getObject[compute.Subnetwork](toResourcePath(nic.Subnetwork)); err == nil {
		nic.Network = computeLinkPrefix + toResourcePath(subnet.Network)
	}
}
