package vm_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/gcp/gcptest"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/typetokens"
)

const (
	projectsPattern = "GET compute.googleapis.com/compute/v1/projects/"
	zonePath        = mocks.GoogleProject + "/zones/europe-north2-a"
)

// newProgram returns a program with one VM, whose Compute Engine lookups are served by api. edit modifies its spec.
func newProgram(api http.Handler, edit func(*vm.Spec)) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		spec := vm.Spec{
			Zone: pulumi.String("europe-north2-a"), MachineType: pulumi.String("e2-small"),
			Image:      pulumi.String("debian-cloud/debian-12"),
			Subnetwork: pulumi.String("projects/p/regions/europe-north2/subnetworks/s"),
		}
		edit(&spec)
		_, err := vm.NewInstance(gcpprovider.WithTransport(ctx, gcptest.NewTransport(api)), "ml",
			&vm.InstanceArgs{Spec: spec})
		return err
	}
}

// newRetainedDiskAPI returns a fake API that lists one disk of 20 GB. extraFields is appended to its JSON object.
func newRetainedDiskAPI(extraFields string) http.Handler {
	api := http.NewServeMux()
	api.Handle(projectsPattern+mocks.GoogleProject+"/aggregated/disks", gcptest.RespondJSON(
		`{"items": {"zones/europe-north2-a": {"disks": [`+
			`{"zone": "zones/europe-north2-a", "type": "diskTypes/pd-balanced", "sizeGb": "20"`+extraFields+`}]}}}`))
	return api
}

func setDataDisk(sizeGb int) func(*vm.Spec) {
	return func(spec *vm.Spec) { spec.DataDisks = map[string]vm.DataDisk{"data": {SizeGb: sizeGb}} }
}

func TestRetainedDiskIsImported(t *testing.T) {
	result, err := new(mocks.Stack).Up(newProgram(newRetainedDiskAPI(""), setDataDisk(20)))
	require.NoError(t, err)
	disk := result.OfType(typetokens.Disk)[0]
	assert.Equal(t, "projects/"+zonePath+"/disks/"+disk.Input("name").(string), disk.Options.GetImportId())
}

func TestIncompatibleRetainedDiskIsRejected(t *testing.T) {
	for _, test := range []struct {
		name, extraFields string
		sizeGb            int
		expectedError     string
	}{
		{"larger than sizeGb", "", 10, "the disk has 20 GB and cannot shrink to 10 GB"},
		{"attached to another VM", `, "users": ["instances/db-1"]`, 20, "the disk is attached to VM db-1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			api := newRetainedDiskAPI(test.extraFields)
			result, err := new(mocks.Stack).Up(newProgram(api, setDataDisk(test.sizeGb)))
			require.ErrorContains(t, err, test.expectedError)
			assert.Empty(t, result.OfType(typetokens.Disk))
			assert.Empty(t, result.OfType(typetokens.Instance))
		})
	}
}

func TestDeleteFirstRebuildVerifiesReplacement(t *testing.T) {
	const uefiImage = `{"guestOsFeatures": [{"type": "UEFI_COMPATIBLE"}]}`
	api := http.NewServeMux()
	api.Handle(projectsPattern+zonePath+"/machineTypes/e2-medium", gcptest.RespondJSON(`{}`))
	api.Handle(projectsPattern+"debian-cloud/global/images/family/debian-12", gcptest.RespondJSON(uefiImage))
	api.Handle(projectsPattern+"acme/global/images/bios", gcptest.RespondJSON(`{}`))
	for _, test := range []struct{ name, machineType, image, expectedError string }{
		{"valid replacement", "e2-medium", "debian-cloud/debian-12", ""},
		{"missing machine type", "e2-standard-3", "debian-cloud/debian-12", "e2-standard-3"},
		{"missing image", "e2-medium", "acme/missing", "there is no image or image family acme/missing"},
		{"image without UEFI", "e2-medium", "acme/bios", "image acme/bios does not support UEFI"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var stack mocks.Stack
			_, err := stack.Up(newProgram(api, func(spec *vm.Spec) { spec.PrivateAddress = vm.Static }))
			require.NoError(t, err)

			result, err := stack.Up(newProgram(api, func(spec *vm.Spec) {
				spec.PrivateAddress = vm.Static
				spec.MachineType, spec.Image = pulumi.String(test.machineType), pulumi.String(test.image)
			}))
			if test.expectedError == "" {
				require.NoError(t, err)
				assert.Equal(t, []string{"ml"}, result.Rotated)
				return
			}
			require.ErrorContains(t, err, "its replacement cannot be created")
			require.ErrorContains(t, err, test.expectedError)
			assert.Empty(t, result.OfType(typetokens.Instance))
		})
	}
}

func TestCreateFirstRebuildRequiresStartupScriptSuccess(t *testing.T) {
	for _, test := range []struct{ name, serialOutput, expectedError string }{
		{"success", "Finished running startup scripts.\n", ""},
		{"failure", "startup-script exit status 3\n", "did not succeed: exit status 3"},
	} {
		t.Run(test.name, func(t *testing.T) {
			serialPort, err := json.Marshal(map[string]string{"contents": test.serialOutput})
			require.NoError(t, err)
			api := http.NewServeMux()
			api.Handle(projectsPattern+zonePath+"/instances/{name}", gcptest.RespondJSON(`{}`))
			api.Handle(projectsPattern+zonePath+"/instances/{name}/serialPort", gcptest.RespondJSON(string(serialPort)))
			var stack mocks.Stack
			_, err = stack.Up(newProgram(api, func(*vm.Spec) {}))
			require.NoError(t, err)

			_, err = stack.Up(newProgram(api, func(spec *vm.Spec) { spec.StartupScript = pulumi.String("date") }))
			if test.expectedError == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.expectedError)
			}
		})
	}
}
