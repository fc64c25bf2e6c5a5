// Package rebuild holds the steps of a VM rebuild that call Compute Engine directly: the checks before a delete-first
// rebuild, the deletion of orphaned VMs, and the wait for the startup script. It does not import Pulumi.
package rebuild

import (
	"context"
	"fmt"
	"regexp"

	"github.com/poolshift/poolshift/internal/gcp"
)

// ImagePattern matches an image or an image family, as a full path or as project/name. For project/name, the two
// submatches are the project and the name.
var ImagePattern = regexp.MustCompile(
	`^(?:([a-z0-9.:-]+)/([a-z0-9-]+)|projects/[a-z0-9.:-]+/global/images/(?:family/)?[a-z0-9-]+)$`)

// Replacement holds the options of a new VM that can be verified before the VM is created.
type Replacement struct {
	// ZonePath has the form projects/P/zones/Z.
	ZonePath    string
	MachineType string
	Image       string
	SecureBoot  bool
}

// CheckReplacement verifies that the machine type and the image of vm exist, and that the image supports UEFI if
// vm.SecureBoot is set. Call it before a delete-first rebuild, which cannot be rolled back.
func CheckReplacement(ctx context.Context, client *gcp.Client, vm Replacement) error {
	if _, err := client.GetMachineType(ctx, vm.ZonePath, vm.MachineType); err != nil {
		return err
	}
	imagePaths := []string{vm.Image}
	if match := ImagePattern.FindStringSubmatch(vm.Image); match != nil && match[1] != "" {
		prefix := "projects/" + match[1] + "/global/images/"
		imagePaths = []string{prefix + "family/" + match[2], prefix + match[2]}
	}
	for _, path := range imagePaths {
		if hasUEFI, err := client.ImageHasUEFI(ctx, path); err == nil && !hasUEFI && vm.SecureBoot {
			return fmt.Errorf("secureBoot: image %s does not support UEFI; set secureBoot to false", vm.Image)
		} else if !gcp.IsNotFound(err) {
			return err
		}
	}
	return fmt.Errorf("image: there is no image or image family %s", vm.Image)
}
