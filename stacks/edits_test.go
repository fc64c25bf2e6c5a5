package stacks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/typetokens"
)

func TestOnlyDestructiveEditsAreRejected(t *testing.T) {
	const (
		existingNetwork = "poolshift:network: {existing: {network: shared, subnetwork: gke}}"
		hosted          = "mode: hosted, egressRanges: 198.51.100.0/24"
		otherProject    = "gcp:project: other-project"
		otherSubnet     = "subnetwork: projects/p/regions/europe-north2/subnetworks/s"
		dataDisk        = "dataDisks: {data: {sizeGb: 20}}"
		reservedAddress = "192.0.2.2" // The mocks give every reserved address this value.
	)
	initial := requireUp(t, &mocks.Stack{}, cluster, web, formatVM(""))
	account := initial.Outputs["nodeServiceAccount"].(string)
	vmSubnetName := initial.OfType(typetokens.Subnetwork)[1].Input("name").(string)
	ownSubnet := "subnetwork: projects/mock-project/regions/europe-north2/subnetworks/" + vmSubnetName
	addSecondVM := func(vms string) string {
		const second = "db: {zone: europe-north2-b, machineType: e2-small, image: debian-cloud/debian-12}"
		return strings.Replace(vms, "{ml:", "{"+second+", ml:", 1)
	}
	type config = []string

	for _, edit := range []struct {
		name          string
		before, after config
		// expectedError is empty if the edit is accepted.
		expectedError string
	}{
		{
			name:          "namespace is mistyped",
			after:         config{strings.Replace(formatVM(""), "poolshift", "poolshfit", 1)},
			expectedError: `poolshfit:vms: is not read`,
		},
		{
			name:          "mistyped namespace beside valid keys",
			after:         config{cluster, web, "pool-shift:rancher: {}"},
			expectedError: `did you mean "poolshift:rancher"`,
		},
		{
			name:  "unrelated namespace",
			after: config{cluster, web, "acme:vms: {}"},
		},

		{
			name:          "owned cluster becomes existing",
			before:        config{cluster, web},
			after:         config{formatCluster("existing: true"), web},
			expectedError: "cluster.existing",
		},
		{
			name:          "owned cluster in an existing network becomes existing",
			before:        config{cluster, web, existingNetwork},
			after:         config{formatCluster("existing: true"), web, existingNetwork},
			expectedError: "cluster.existing: this stack created the cluster prod",
		},
		{
			name:   "existing cluster stays existing",
			before: config{formatCluster("existing: true"), web},
			after:  config{formatCluster("existing: true"), web, formatVM("")},
		},
		{
			name:          "nodeServiceAccount is set to the created account",
			before:        config{cluster, web},
			after:         config{formatCluster("nodeServiceAccount: " + account), web},
			expectedError: "cluster.nodeServiceAccount",
		},
		{
			name:   "pool uses the created account, which is deleted",
			before: config{cluster, web},
			after: config{
				formatCluster("nodeServiceAccount: a@b.iam.gserviceaccount.com"),
				formatPool("serviceAccount: " + account),
			},
			expectedError: "pools.web.serviceAccount",
		},
		{
			name:   "pool uses the created account, which is kept",
			before: config{cluster, web},
			after:  config{cluster, formatPool("serviceAccount: " + account)},
		},

		{
			name:          "owned network becomes existing",
			before:        config{cluster, web},
			after:         config{cluster, web, existingNetwork},
			expectedError: "existing: this stack created the network",
		},
		{
			name:          "VM sets subnetwork to the stack's subnet",
			before:        config{formatVM("")},
			after:         config{formatVM(ownSubnet)},
			expectedError: "poolshift:vms.ml.subnetwork",
		},
		{
			name:          "VM sets subnetwork to the stack's subnet beside a cluster",
			before:        config{cluster, web, formatVM("")},
			after:         config{cluster, web, formatVM(ownSubnet)},
			expectedError: "poolshift:vms.ml.subnetwork",
		},
		{
			name:   "VM sets subnetwork to a subnet that another VM uses",
			before: config{formatVM("")},
			after:  config{addSecondVM(formatVM(ownSubnet))},
		},
		{
			name:          "other VM that uses the subnet is removed",
			before:        config{addSecondVM(formatVM(ownSubnet))},
			after:         config{formatVM(ownSubnet)},
			expectedError: "poolshift:vms.ml.subnetwork",
		},
		{
			name:   "VM moves to another subnet",
			before: config{formatVM("")},
			after:  config{formatVM(otherSubnet)},
		},
		{
			name:   "node range is widened",
			before: config{cluster, web},
			after:  config{cluster, web, formatNetwork("nodes: 10.0.0.0/16")},
		},
		{
			name:          "node range is narrowed",
			before:        config{cluster, web},
			after:         config{cluster, web, formatNetwork("nodes: 10.0.0.0/22")},
			expectedError: "nodes: the cluster's nodes are in 10.0.0.0/20",
		},
		{
			name:          "pod range changes",
			before:        config{cluster, web},
			after:         config{cluster, web, formatNetwork("pods: 10.16.0.0/13")},
			expectedError: "pods: the cluster uses 10.4.0.0/14",
		},
		{
			name:          "service range changes",
			before:        config{cluster, web},
			after:         config{cluster, web, formatNetwork("services: 10.8.0.0/19")},
			expectedError: "services: the cluster uses",
		},
		{
			name:   "node range changes and the cluster is removed",
			before: config{cluster, web, formatVM("")},
			after:  config{formatVM(""), formatNetwork("nodes: 10.1.0.0/20")},
		},
		{
			name:          "VM range changes",
			before:        config{formatVM("")},
			after:         config{formatVM(""), formatNetwork("vmRanges: {europe-north2: 10.9.0.0/20}")},
			expectedError: "vmRanges.europe-north2",
		},
		{
			name:          "project changes",
			before:        config{formatVM("")},
			after:         config{formatVM(""), otherProject},
			expectedError: "project: the network is in mock-project",
		},

		{
			name:          "project changes with a data disk",
			before:        config{formatVM(otherSubnet + ", " + dataDisk)},
			after:         config{formatVM(otherSubnet + ", " + dataDisk), otherProject},
			expectedError: "project: the data disk data",
		},
		{
			name:          "disk is renamed",
			before:        config{formatVM(dataDisk)},
			after:         config{formatVM("dataDisks: {database: {sizeGb: 20}}")},
			expectedError: "dataDisks.database",
		},
		{
			name:          "disk name is mistyped and its size grows",
			before:        config{formatVM(dataDisk)},
			after:         config{formatVM("dataDisks: {date: {sizeGb: 40}}")},
			expectedError: "dataDisks.date",
		},
		{
			name:   "similar disk is added",
			before: config{formatVM(dataDisk)},
			after:  config{formatVM("dataDisks: {data: {sizeGb: 20}, data2: {sizeGb: 20}}")},
		},
		{
			name:   "disk is replaced by a different one",
			before: config{formatVM(dataDisk)},
			after:  config{formatVM("dataDisks: {scratch: {sizeGb: 500}}")},
		},
		{
			name:          "static private address is set to its IP address",
			before:        config{formatVM("privateAddress: static")},
			after:         config{formatVM("privateAddress: " + reservedAddress)},
			expectedError: "privateAddress: 192.0.2.2 is the address",
		},
		{
			name:          "static private address changes subnet",
			before:        config{formatVM("privateAddress: static")},
			after:         config{formatVM("privateAddress: static, " + otherSubnet)},
			expectedError: "cannot be moved",
		},
		{
			name:   "static public address changes subnet",
			before: config{formatVM("publicAddress: static")},
			after:  config{formatVM("publicAddress: static, " + otherSubnet)},
		},

		{
			name:          "Rancher mode changes",
			before:        config{cluster, web, formatRancher(hosted)},
			after:         config{cluster, web, "poolshift:rancher:"},
			expectedError: "poolshift:rancher.mode",
		},
		{
			name:          "credentialId is set",
			before:        config{cluster, web, formatRancher(hosted)},
			after:         config{cluster, web, formatRancher(hosted + ", credentialId: 'a:b'")},
			expectedError: "poolshift:rancher.credentialId",
		},
		{
			name:          "credentialId changes",
			before:        config{cluster, web, formatRancher(hosted + ", credentialId: 'a:b'")},
			after:         config{cluster, web, formatRancher(hosted + ", credentialId: 'a:c'")},
			expectedError: "poolshift:rancher.credentialId",
		},
		{
			name:   "credentialId is unchanged",
			before: config{cluster, web, formatRancher(hosted + ", credentialId: 'a:b'")},
			after:  config{cluster, web, formatRancher(hosted + ", credentialId: 'a:b'")},
		},
		{
			name:   "keyToken of the created credential changes",
			before: config{cluster, web, formatRancher(hosted)},
			after:  config{cluster, web, formatRancher(hosted + ", keyToken: b")},
		},
	} {
		t.Run(edit.name, func(t *testing.T) {
			var stack mocks.Stack
			if edit.before != nil {
				requireUp(t, &stack, edit.before...)
			}
			if _, err := runUp(t, &stack, edit.after...); edit.expectedError == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, edit.expectedError)
			}
		})
	}
}

func TestRejectedEditRedactsSecretRange(t *testing.T) {
	stack := &mocks.Stack{SecretKeys: []string{"poolshift:network"}}
	requireUp(t, stack, cluster, web, formatNetwork("nodes: 10.77.0.0/20"))
	_, err := runUp(t, stack, cluster, web, formatNetwork("nodes: 10.78.0.0/20"))
	assert.ErrorContains(t, err, "the cluster's nodes are in [secret]")
}
