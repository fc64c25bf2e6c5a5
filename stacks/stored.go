package stacks

import (
	"fmt"
	"path"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// storedCluster holds the stored outputs of the gke.Cluster component.
type storedCluster struct {
	// Existing is true if the last update attached to the cluster. It is not a bool because a refresh or a targeted
	// update can store Pulumi's string for an unknown value.
	Existing any `json:"existing"`
}

// storedSubnet holds the stored outputs of a subnet.
type storedSubnet struct {
	Project string `json:"project"`
	// Region is a name or a URL.
	Region string `json:"region"`
	Name   string `json:"name"`
}

func (s storedSubnet) getRegionName() string { return path.Base(s.Region) }

func (s storedSubnet) formatPath() string {
	return fmt.Sprintf("projects/%s/regions/%s/subnetworks/%s", s.Project, s.getRegionName(), s.Name)
}

// isClusterSubnet reports whether stored is the subnet that the stack's network has for the cluster. It uses the
// logical name because priorstate.ReadStackResources returns no inputs, and outputs include drift.
func isClusterSubnet(stored priorstate.Resource) bool {
	return stored.Type == typetokens.Subnetwork && strings.HasPrefix(stored.Name(), singletonName+"-nodes-")
}

// storedInstance holds the stored outputs of a Compute Engine instance. Each is a name or a URL.
type storedInstance struct {
	Zone        string `json:"zone"`
	MachineType string `json:"machineType"`
}

// decodeStoredVMs returns the instances of the VM components among resources, by key. A VM whose rebuild failed may
// have its rotation's Stash and no instance; its value is empty.
func decodeStoredVMs(resources []priorstate.Resource) (map[string]storedInstance, error) {
	instances := map[string]storedInstance{}
	for _, stored := range resources {
		if !strings.HasPrefix(string(resource.URN(stored.URN).QualifiedType()), vm.Type+resource.URNTypeDelimiter) {
			continue
		}
		switch _, isListed := instances[stored.Name()]; {
		case stored.Type == typetokens.Instance:
			instance, err := stored.DecodeOutputs[storedInstance]()
			if err != nil {
				return nil, err
			}
			instances[stored.Name()] = instance
		case stored.Type == priorstate.StashType && !isListed:
			instances[stored.Name()] = storedInstance{}
		}
	}
	return instances, nil
}

// storedRegistration holds the stored inputs of the cluster's registration in Rancher.
type storedRegistration struct {
	// GKEConfig is nil in agent mode.
	GKEConfig *struct {
		CredentialID string `json:"googleCredentialSecret"`
	} `json:"gkeConfigV2"`
}
