package stacks

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/rancher"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/typetokens"
	"github.com/poolshift/poolshift/internal/validate"
)

// editValidator rejects the destructive edits that no single component can detect, such as deleting a resource of one
// component that another still uses.
type editValidator struct {
	ctx    *pulumi.Context
	config *stackConfig
	// components are those whose prior state the fields below receive when they are registered.
	components                 []pulumi.Resource
	networkState, rancherState priorstate.ComponentState
	vmStates                   map[string]*priorstate.ComponentState
	cluster                    *gke.Cluster
}

// validateEdits waits until the components are registered, and compares the config with their prior state.
func (v *editValidator) validateEdits() error {
	for _, component := range v.components {
		if _, err := outputs.Await[pulumi.URN](v.ctx, component.URN()); err != nil {
			return err
		}
	}
	var problems validate.Problems
	// The remedy for this problem moves the network out of the stack, which also resolves any problem with a subnet.
	if err := v.checkClusterOwnership(&problems); err != nil || len(problems) > 0 {
		return cmp.Or(err, problems.Err())
	}
	err := cmp.Or(v.checkSubnetsInUse(&problems), v.checkRancherRegistration(&problems), v.checkRenamedVMs(&problems))
	return cmp.Or(problems.Err(), err)
}

// checkClusterOwnership rejects `existing: true` if the stack's state holds the cluster's network, with or without the
// cluster.
func (v *editValidator) checkClusterOwnership(problems *validate.Problems) error {
	if cluster := v.config.normalized.Cluster; cluster == nil || !cluster.Existing {
		return nil
	}
	lastOutputs, err := engine.ReadPreviousOutputs(v.ctx, v.cluster)
	if err != nil {
		return err
	}
	if last, err := engine.DecodeProperties[storedCluster](lastOutputs); err != nil || last.Existing == true {
		return err
	}
	resources, err := priorstate.ReadStackResources(v.ctx)
	if err != nil || !slices.ContainsFunc(resources, isClusterSubnet) {
		return err
	}
	owned := slices.DeleteFunc(resources, func(stored priorstate.Resource) bool {
		return stored.Type != typetokens.Cluster && stored.Type != network.Type
	})
	description := "the cluster's network"
	if len(owned) > 1 {
		description = "the cluster and its network"
	}
	vmAdvice := ""
	if len(v.config.listVMRegions()) > 0 {
		vmAdvice = "set subnetwork on each VM, since the stack will no longer manage the network, and "
	}
	problems.Addf(Namespace+"cluster.existing", "this edit would delete %s, which this stack created. To transfer "+
		"ownership and keep managing the pools from this stack, %sfirst %s",
		description, vmAdvice, priorstate.FormatStateMoveCommands(v.ctx, owned...))
	return nil
}

// checkSubnetsInUse rejects deleting a subnet that the stack created while a VM's subnetwork option refers to it.
func (v *editValidator) checkSubnetsInUse(problems *validate.Problems) error {
	vms := v.config.normalized.VMs
	for _, stored := range v.networkState.ListByType(typetokens.Subnetwork) {
		subnet, err := stored.DecodeOutputs[storedSubnet]()
		if err != nil {
			return err
		}
		isKept := slices.Contains(v.config.listVMRegions(), subnet.getRegionName())
		if isClusterSubnet(stored) {
			isKept = subnet.getRegionName() == v.config.getClusterRegion()
		}
		if isKept {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(vms)) {
			// The option is a path or a self link.
			if strings.HasSuffix(specs.ConstantString(vms[key].Subnetwork), subnet.formatPath()) {
				problems.Addf(Namespace+validate.JoinPath("vms", key)+".subnetwork", "this stack created that subnet, and "+
					"this edit would delete it and its NAT because nothing else uses it. Remove subnetwork; or, to "+
					"transfer the network to another owner, first %s",
					priorstate.FormatStateMoveCommands(v.ctx, v.networkState.Resources()[0]))
			}
		}
	}
	return nil
}

// checkRancherRegistration rejects the edits that look like a change to one setting but replace the registration.
func (v *editValidator) checkRancherRegistration(problems *validate.Problems) error {
	const message = "this edit would replace the cluster's registration, and delete its Rancher projects and " +
		"kubeconfigs; if that is intended, remove poolshift:rancher in one update and add it again in the next"
	desired := v.config.normalized.Rancher
	for _, stored := range v.rancherState.ListByType(rancher2.ClusterToken) {
		registration, err := stored.DecodeInputs[storedRegistration]()
		if err != nil {
			return err
		}
		wasHosted := registration.GKEConfig != nil
		if wasHosted != (desired.Mode == rancher.Hosted) {
			problems.Addf(Namespace+"rancher.mode", message)
			continue
		}
		if !wasHosted {
			continue
		}
		// credentialId was unset if the stack created the credential.
		previousCredentialID := registration.GKEConfig.CredentialID
		if len(v.rancherState.ListByType(rancher2.CloudCredentialToken)) > 0 {
			previousCredentialID = ""
		}
		if specs.ConstantString(desired.CredentialID) != previousCredentialID {
			problems.Addf(Namespace+"rancher.credentialId", message)
		}
	}
	return nil
}

// checkRenamedVMs rejects an update that adds a VM and removes a similar one, which is the effect of a mistyped key.
func (v *editValidator) checkRenamedVMs(problems *validate.Problems) error {
	desired := v.config.normalized.VMs
	addedKeys := slices.DeleteFunc(slices.Sorted(maps.Keys(desired)), func(key string) bool {
		return !v.vmStates[key].IsNew()
	})
	if len(addedKeys) == 0 {
		return nil
	}
	resources, err := priorstate.ReadStackResources(v.ctx)
	if err != nil {
		return err
	}
	current, err := decodeStoredVMs(resources)
	if err != nil {
		return err
	}
	for _, removedKey := range slices.Sorted(maps.Keys(current)) {
		if _, isKept := desired[removedKey]; isKept {
			continue
		}
		removed := current[removedKey]
		for _, key := range addedKeys {
			// A destroy passes no prior state to components, so there every VM is in addedKeys.
			if _, exists := current[key]; exists {
				continue
			}
			hasSameZoneAndType := path.Base(removed.Zone) == specs.ConstantString(desired[key].Zone) &&
				path.Base(removed.MachineType) == specs.ConstantString(desired[key].MachineType)
			if hasSameZoneAndType || validate.IsSimilarName(removedKey, key) {
				problems.Addf(Namespace+validate.JoinPath("vms", key), "this update deletes the VM %s and creates the "+
					"VM %s with empty disks and new addresses; if that is intended, use two updates: add the new VM, "+
					"then remove the old one", removedKey, validate.MarkPublic(key))
			}
		}
	}
	return nil
}
