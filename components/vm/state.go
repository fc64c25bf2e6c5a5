package vm

import (
	"path"
	"strings"

	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// storedState holds an Instance's provider resources, decoded from the prior state.
type storedState struct {
	// vm is zero if the state has no VM.
	vm storedVM
	// disks holds the data disks by device name.
	disks map[string]gcp.Disk
	// addresses holds the static addresses by kind.
	addresses map[string]storedAddress
}

// storedVM holds the fields that are read of a VM's outputs.
type storedVM struct {
	AttachedDisks     []attachedDisk     `json:"attachedDisks"`
	NetworkInterfaces []networkInterface `json:"networkInterfaces"`
	Tags              []string           `json:"tags"`
	Metadata          map[string]string  `json:"metadata"`
}

type attachedDisk struct {
	DeviceName string `json:"deviceName"`
	KMSKey     string `json:"kmsKeySelfLink"`
}

type networkInterface struct {
	AccessConfigs []struct {
		NatIP string `json:"natIp"`
	} `json:"accessConfigs"`
}

// getPublicAddress returns the VM's first public IP address, or "" if it has none.
func (vm storedVM) getPublicAddress() string {
	for _, nic := range vm.NetworkInterfaces {
		for _, access := range nic.AccessConfigs {
			return access.NatIP
		}
	}
	return ""
}

// storedAddress is a static address in the prior state.
type storedAddress struct {
	resource                        priorstate.Resource
	ip, project, region, subnetwork string
}

// formatChildName returns the logical name of a data disk or a static address. key is its device name or kind.
func formatChildName(componentName, key string) string { return componentName + "." + key }

// parseChildKey returns the key in a name from formatChildName. The key is not stored in any property. The component's
// name is ignored, because it differs in the prior state after a rename with an alias.
func parseChildKey(logicalName string) (key string, ok bool) {
	_, key, ok = strings.CutLast(logicalName, ".")
	return key, ok
}

func decodeStoredState(resources []priorstate.Resource) (storedState, error) {
	state := storedState{disks: map[string]gcp.Disk{}, addresses: map[string]storedAddress{}}
	for _, resource := range resources {
		var err error
		switch key, hasKey := parseChildKey(resource.Name()); {
		case resource.Type == typetokens.Instance:
			state.vm, err = resource.DecodeOutputs[storedVM]()
		case resource.Type == typetokens.Disk && hasKey:
			state.disks[key], err = decodeStoredDisk(resource)
		case resource.Type == typetokens.Address && hasKey:
			state.addresses[key], err = decodeStoredAddress(resource)
		}
		if err != nil {
			return storedState{}, err
		}
	}
	return state, nil
}

func decodeStoredDisk(resource priorstate.Resource) (gcp.Disk, error) {
	type diskOutputs struct {
		Project    string `json:"project"`
		Zone       string `json:"zone"`
		Name       string `json:"name"`
		Type       string `json:"type"`
		SizeGb     int    `json:"size"`
		Encryption struct {
			KeyVersion string `json:"kmsKeySelfLink"`
		} `json:"diskEncryptionKey"`
	}
	outputs, err := resource.DecodeOutputs[diskOutputs]()
	return gcp.Disk{
		Project: outputs.Project, Zone: path.Base(outputs.Zone), Name: outputs.Name, Type: path.Base(outputs.Type),
		SizeGb: outputs.SizeGb, KMSKey: gcp.TrimKeyVersion(outputs.Encryption.KeyVersion),
	}, err
}

func decodeStoredAddress(resource priorstate.Resource) (storedAddress, error) {
	type addressInputs struct {
		Subnetwork string `json:"subnetwork"`
	}
	type addressOutputs struct {
		IP      string `json:"address"`
		Project string `json:"project"`
		Region  string `json:"region"`
	}
	inputs, err := resource.DecodeInputs[addressInputs]()
	if err != nil {
		return storedAddress{}, err
	}
	outputs, err := resource.DecodeOutputs[addressOutputs]()
	return storedAddress{
		resource: resource, ip: outputs.IP, project: outputs.Project, region: path.Base(outputs.Region),
		subnetwork: inputs.Subnetwork,
	}, err
}
