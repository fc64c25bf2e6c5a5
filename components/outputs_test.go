// Package components_test tests the behavior that all components share.
package components_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/deployments"
	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/rancher"
	"github.com/poolshift/poolshift/components/rotation"
	"github.com/poolshift/poolshift/components/validation"
	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
)

type constant = pulumi.String

const (
	kmsKey         constant = "projects/p/locations/l/keyRings/r/cryptoKeys/k"
	serviceAccount constant = "nodes@acme.iam.gserviceaccount.com"
)

// program holds the args of one instance of each component.
type program struct {
	Rancher  rancher.ClusterArgs
	Pool     gke.NodePoolArgs
	Account  gke.NodeAccountArgs
	VM       vm.InstanceArgs
	Network  network.Args
	Access   deployments.AccessArgs
	Rotation rotation.Args
}

// newSampleProgram sets every option that has an input field.
func newSampleProgram() *program {
	return &program{
		Rancher: rancher.ClusterArgs{
			Spec: rancher.Spec{
				Mode:         rancher.Hosted,
				Name:         constant("shown"),
				CredentialID: constant("cc-1"),
				EgressRanges: []string{"203.0.113.7/32"},
				Members: []rancher.Member{
					{Role: "a", User: "u-1"},
					{Role: "a", User: "github_user://1"},
					{Role: "b", Group: "okta_group://sre"},
				},
			},
			GKE: newSampleClusterArgs(),
		},
		Pool: gke.NodePoolArgs{
			PoolSpec: newSamplePoolSpec(),
			Cluster: gke.ClusterRef{
				Project:            constant("acme"),
				Name:               constant("other"),
				Location:           constant("europe-west1"),
				NodeServiceAccount: serviceAccount,
			},
		},
		Account: gke.NodeAccountArgs{Project: constant("acme")},
		VM: vm.InstanceArgs{Project: constant("acme"), Spec: vm.Spec{
			Zone:           constant("europe-west1-b"),
			MachineType:    constant("e2-small"),
			Image:          constant("projects/acme/global/images/family/base"),
			Subnetwork:     constant("projects/acme/regions/europe-west1/subnetworks/s"),
			ServiceAccount: serviceAccount,
			OAuthScopes:    []string{"storage-ro"},
			DataDisks:      map[string]vm.DataDisk{"data": {SizeGb: 10, KMSKey: kmsKey}},
			Rotation:       rotation.Policy{Token: constant("1")},
		}},
		Network: network.Args{
			Project:       constant("acme"),
			ClusterRegion: "europe-west1",
			VMRegions:     []string{"europe-west1", "us-east1"},
			Spec: network.Spec{
				Nodes:    "10.1.0.0/20",
				Pods:     "10.12.0.0/14",
				Services: "10.2.0.0/20",
				VMRanges: map[string]string{"us-east1": "10.3.0.0/20"},
				IAPSSH:   true,
			},
		},
		Access: deployments.AccessArgs{GoogleProject: constant("acme"), Spec: deployments.Spec{
			Organization:    "acme",
			Project:         "infra",
			Stack:           "prod",
			Repository:      "acme/infra",
			Branch:          "live",
			ServiceAccounts: pulumi.StringArray{serviceAccount},
		}},
		Rotation: rotation.Args{Key: "thing", Scope: constant("here"), Policy: rotation.Policy{Token: constant("1")}},
	}
}

func newSampleClusterArgs() gke.ClusterArgs {
	return gke.ClusterArgs{
		Project:            constant("acme"),
		Network:            gke.ClusterNetwork{Network: constant("vpc"), Subnetwork: constant("nodes")},
		Pools:              map[string]gke.PoolSpec{"own": newSamplePoolSpec()},
		Name:               constant("prod"),
		Location:           constant("europe-west1"),
		NodeServiceAccount: serviceAccount,
		Zones:              pulumi.StringArray{constant("europe-west1-b")},
		AuthorizedNetworks: pulumi.StringArray{constant("198.51.100.0/24")},
		ControlPlaneRange:  "172.16.1.0/28",
		Logging:            []string{"none"},
		Monitoring:         []string{"system-components", gke.CollectPod},
		Maintenance: &gke.Maintenance{
			Days:       []string{"sat", gke.Sunday},
			Exclusions: map[string]gke.Exclusion{"sale": {Start: "2030-11-01", End: "2030-12-01"}},
		},
	}
}

func newSamplePoolSpec() gke.PoolSpec {
	return gke.PoolSpec{
		MachineType: constant("e2-standard-4"),
		DiskKMSKey:  kmsKey,
		Version:     constant("1.33"),
		Reservation: constant("ours"),
		PodRange:    constant("more"),
		Zones:       pulumi.StringArray{constant("europe-west1-b")},
		Tags:        pulumi.StringArray{constant("web")},
		Labels:      pulumi.StringMap{"a": constant("b")},
		Metadata:    pulumi.StringMap{"c": constant("d")},
		OAuthScopes: []string{" monitoring", "storage-ro"},
		Sysctls:     map[string]string{"net.core.somaxconn": "4096"},
		Taints:      []gke.Taint{{Key: "team", Value: "a ", Effect: "no_execute"}},
		Rotation:    rotation.Policy{Token: constant("1")},
	}
}

func discardResult[T any](_ T, err error) error { return err }

// listConstructors returns a function that registers each component, by the component's logical name.
func (p *program) listConstructors(ctx *pulumi.Context) map[string]func() error {
	return map[string]func() error{
		"rancher":  func() error { return discardResult(rancher.NewCluster(ctx, "rancher", &p.Rancher)) },
		"cluster":  func() error { return discardResult(gke.NewCluster(ctx, "cluster", &p.Rancher.GKE)) },
		"pool":     func() error { return discardResult(gke.NewNodePool(ctx, "pool", &p.Pool)) },
		"account":  func() error { return discardResult(gke.NewNodeAccount(ctx, "account", &p.Account)) },
		"vm":       func() error { return discardResult(vm.NewInstance(ctx, "vm", &p.VM)) },
		"network":  func() error { return discardResult(network.New(ctx, "network", &p.Network)) },
		"rotation": func() error { return discardResult(rotation.New(ctx, "rotation", &p.Rotation)) },
		"access": func() error {
			access, err := deployments.NewAccess(ctx, "access", &p.Access)
			if err == nil {
				ctx.Export("commands", pulumi.StringArray{access.SettingsCommand, access.ScheduleCommand})
			}
			return err
		},
	}
}

// runUp runs an update that registers only the named component.
func (p *program) runUp(stack *mocks.Stack, component string) (*mocks.Result, error) {
	return stack.Up(func(ctx *pulumi.Context) error { return p.listConstructors(ctx)[component]() })
}

// toIDOutput returns a constant as the output type of a resource's ID.
func toIDOutput(input pulumi.StringInput) pulumi.StringInput {
	return pulumi.ID(specs.ConstantString(input)).ToIDOutput()
}

// convertToOutputs replaces each constant under value with an output. If wholeLists is set, a list or a map becomes
// one output; otherwise each of its items does.
func convertToOutputs(t *testing.T, value reflect.Value, wholeLists bool) {
	t.Helper()
	switch input := value.Interface().(type) {
	case constant:
		value.Set(reflect.ValueOf(toIDOutput(input)))
	case pulumi.StringArray:
		for i, item := range input {
			// If this item were an output, its grant would be named by its index.
			if item != serviceAccount {
				input[i] = toIDOutput(item)
			}
		}
		if wholeLists {
			value.Set(reflect.ValueOf(input.ToStringArrayOutput()))
		}
	case pulumi.StringMap:
		for key, entry := range input {
			input[key] = toIDOutput(entry)
		}
		if wholeLists {
			value.Set(reflect.ValueOf(input.ToStringMapOutput()))
		}
	}
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			convertToOutputs(t, value.Elem(), wholeLists)
		}
	case reflect.Map:
		for key, entry := range value.Seq2() {
			if entry.Kind() == reflect.Struct {
				clone := reflect.New(entry.Type())
				clone.Elem().Set(entry)
				convertToOutputs(t, clone, wholeLists)
				value.SetMapIndex(key, clone.Elem())
			}
		}
	case reflect.Struct:
		for field, child := range value.Fields() {
			if !field.IsExported() || strings.HasSuffix(field.Name, "Input") {
				continue
			}
			input := value.FieldByName(field.Name + "Input")
			if !input.IsValid() || field.Anonymous {
				convertToOutputs(t, child, wholeLists)
				continue
			}
			if spec, ok := reflect.TypeAssert[network.Spec](value); ok && spec.Existing != nil {
				continue // An existing network has no ranges.
			}
			require.False(t, child.IsZero(), "newSampleProgram needs a value for %s.%s", value.Type(), field.Name)
			output := pulumi.ToOutput(child.Interface())
			if child.Kind() == reflect.String {
				output = pulumi.ID(child.String()).ToIDOutput()
			}
			input.Set(reflect.ValueOf(output))
			child.SetZero()
		}
	default:
	}
}

func collectInputs(result *mocks.Result) map[string]any {
	all := map[string]any{"outputs": result.Outputs}
	for _, resource := range result.Resources {
		all[resource.URN] = resource.Input("")
	}
	return all
}

func TestOutputsAndIDsAreEquivalentToConstants(t *testing.T) {
	for _, component := range slices.Sorted(maps.Keys(newSampleProgram().listConstructors(nil))) {
		for _, wholeLists := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/wholeLists=%t", component, wholeLists), func(t *testing.T) {
				var stack mocks.Stack
				expected, err := newSampleProgram().runUp(&stack, component)
				require.NoError(t, err)
				p := newSampleProgram()
				convertToOutputs(t, reflect.ValueOf(p), wholeLists)
				actual, err := p.runUp(&stack, component)
				require.NoError(t, err)
				assert.Equal(t, collectInputs(expected), collectInputs(actual))
			})
		}
	}
}

func TestChangedIDTokenRotatesPool(t *testing.T) {
	var stack mocks.Stack
	var result *mocks.Result
	for _, id := range []pulumi.ID{"a", "b"} {
		p := newSampleProgram()
		p.Pool.Rotation.Token = id.ToIDOutput()
		var err error
		result, err = p.runUp(&stack, "pool")
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"pool"}, result.Rotated)
}

func TestEmptyOrDefaultOutputIsEquivalentToUnset(t *testing.T) {
	for _, scopes := range [][]string{{}, {"cloud-platform"}} {
		var stack mocks.Stack
		p := newSampleProgram()
		p.Pool.OAuthScopes, p.Pool.Taints, p.Pool.Sysctls = nil, nil, nil
		unset, err := p.runUp(&stack, "pool")
		require.NoError(t, err)
		p.Pool.OAuthScopesInput = pulumi.ToStringArray(scopes).ToStringArrayOutput()
		p.Pool.TaintsInput = pulumi.Any([]gke.Taint{})
		given, err := p.runUp(&stack, "pool")
		require.NoError(t, err)
		assert.Equal(t, collectInputs(unset), collectInputs(given))

		// The provider gets an empty block for these, which Extra may extend.
		p.Pool.SysctlsInput = pulumi.StringMap{}
		given, err = p.runUp(&stack, "pool")
		require.NoError(t, err)
		assert.Empty(t, given.Rotated)
	}
}

// A constructor that awaited an output would block the rest of the program, and would deadlock this test.
func TestConstructorsDoNotWaitForOutputs(t *testing.T) {
	for _, component := range []string{"rancher", "cluster", "pool", "vm", "network", "access"} {
		t.Run(component, func(t *testing.T) {
			result, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
				pending, resolve, _ := ctx.NewOutput()
				defer resolve("e2-small")
				machineType := pending.ApplyT(func(value any) string { return value.(string) }).(pulumi.StringOutput)
				nodeRange := pending.ApplyT(func(any) string { return "10.1.0.0/20" }).(pulumi.StringOutput)
				p := newSampleProgram()
				p.Pool.MachineType, p.VM.MachineType = machineType, machineType
				p.Rancher.GKE.Pools["own"] = p.Pool.PoolSpec
				p.Access.Branch, p.Access.BranchInput = "", machineType
				p.Network.Nodes, p.Network.NodesInput = "", nodeRange
				return p.listConstructors(ctx)[component]()
			})
			require.NoError(t, err)
			assert.Greater(t, len(result.Resources), 3)
		})
	}
}

func listProblemPaths(t *testing.T, err error) (paths []string) {
	t.Helper()
	var invalid *validation.Error
	require.ErrorAs(t, err, &invalid)
	for _, problem := range invalid.Problems {
		paths = append(paths, problem.Path)
	}
	return paths
}

func TestInvalidConstantsAndOutputsAreRejected(t *testing.T) {
	for _, c := range []struct {
		component, path string
		invalidate      func(*program)
	}{
		{"pool", "taints[0].effect", func(p *program) { p.Pool.Taints[0].Effect = "Never" }},
		{"pool", "machineType", func(p *program) { p.Pool.MachineType = constant("Big") }},
		{"pool", "labels.a", func(p *program) { p.Pool.Labels = pulumi.StringMap{"a": constant("b c")} }},
		{"cluster", "cluster.controlPlaneRange", func(p *program) { p.Rancher.GKE.ControlPlaneRange = "172.16.0.0/24" }},
		{"cluster", "cluster.maintenance.days[0]", func(p *program) { p.Rancher.GKE.Maintenance.Days[0] = "x" }},
		{"cluster", "pools.own.taints[0]", func(p *program) { p.Rancher.GKE.Pools["own"].Taints[0].Key = "a b" }},
		{"rancher", "egressRanges[0]", func(p *program) { p.Rancher.EgressRanges[0] = "203.0.113.7" }},
		{"rancher", "credentialKey", func(p *program) {
			p.Rancher.CredentialID, p.Rancher.CredentialKey = nil, constant("key.json")
		}},
		{"rancher", "members[0]", func(p *program) { p.Rancher.Members[0].User = "" }},
		{"vm", "zone", func(p *program) { p.VM.Zone = constant("europe-west1") }},
		{"network", "vmRanges.us-east1", func(p *program) { p.Network.VMRanges["us-east1"] = p.Network.Nodes }},
		{"network", "existing.network", func(p *program) {
			existing := &network.Existing{Network: constant("VPC"), Subnetwork: constant("nodes")}
			p.Network.Spec = network.Spec{Existing: existing}
		}},
		{"access", "stack", func(p *program) { p.Access.Stack = `a") || ("` }},
		{"access", "serviceAccounts", func(p *program) { p.Access.ServiceAccounts = pulumi.StringArray{} }},
	} {
		for _, asOutputs := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/%s/asOutputs=%t", c.component, c.path, asOutputs), func(t *testing.T) {
				p := newSampleProgram()
				c.invalidate(p)
				if asOutputs {
					convertToOutputs(t, reflect.ValueOf(p), true)
				}
				result, err := p.runUp(&mocks.Stack{}, c.component)
				assert.Equal(t, []string{c.path}, listProblemPaths(t, err))
				for _, resource := range result.Resources {
					isProvider := strings.HasPrefix(resource.Type, "pulumi:providers:")
					assert.False(t, resource.Options.GetCustom() && !isProvider, "%s was registered", resource.URN)
				}
			})
		}
	}
}

func TestMisusedInputFieldsAreRejected(t *testing.T) {
	p := newSampleProgram()
	p.Pool.TaintsInput = pulumi.Any([]gke.Taint{})
	require.ErrorContains(t, p.Pool.Validate(), "taints: set either Taints or TaintsInput")

	p.Pool.Taints, p.Pool.TaintsInput = nil, pulumi.Any([]string{"a"})
	_, err := p.runUp(&mocks.Stack{}, "pool")
	assert.ErrorContains(t, err, "taints: the output has type []string; expected []gke.Taint")
}

func TestSecretOutputsStaySecret(t *testing.T) {
	const secretValue = "hunter2"
	p := newSampleProgram()
	p.Rancher.Members, p.Rancher.MembersInput = nil, pulumi.ToSecret([]rancher.Member{{Role: "a", User: secretValue}})
	result, err := p.runUp(&mocks.Stack{}, "rancher")
	require.NoError(t, err)
	assert.True(t, result.OfType(rancher2.ClusterRoleTemplateBindingToken)[0].IsSecret("userId"))

	// Positive control: the error quotes an output that is not secret.
	invalidTaints := []gke.Taint{{Key: "a", Effect: secretValue}}
	p.Pool.Taints, p.Pool.TaintsInput = nil, pulumi.Any(invalidTaints)
	_, err = p.runUp(&mocks.Stack{}, "pool")
	require.ErrorContains(t, err, secretValue)

	p.Pool.TaintsInput = pulumi.ToSecret(invalidTaints)
	_, err = p.runUp(&mocks.Stack{}, "pool")
	require.ErrorContains(t, err, "taints[0].effect: [secret] is not one of NoSchedule")
	assert.NotContains(t, err.Error(), secretValue)
}

func TestUnknownMembersDoNotBlockRegistration(t *testing.T) {
	p := newSampleProgram()
	p.Rancher.Members, p.Rancher.MembersInput = nil, pulumi.UnsafeUnknownOutput(nil)
	result, err := p.runUp(&mocks.Stack{}, "rancher")
	require.NoError(t, err)
	assert.Len(t, result.OfType(rancher2.ClusterToken), 1)
	assert.Empty(t, result.OfType(rancher2.ClusterRoleTemplateBindingToken))
}

func TestConstructorsAndValidateReturnProblemPaths(t *testing.T) {
	_, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		empty := &program{Network: network.Args{ClusterRegion: "nowhere"}}
		constructors := empty.listConstructors(ctx)
		delete(constructors, "account") // It has no invalid input.
		for component, construct := range constructors {
			assert.NotEmpty(t, listProblemPaths(t, construct()), component)
		}
		for _, c := range []struct {
			expectedPath string
			err          error
		}{
			{"machineType", gke.PoolSpec{}.Validate()},
			{"cluster.name", gke.ClusterSpec{}.Validate(nil)},
			{"zone", vm.Spec{}.Validate()},
			{"nodes", network.Spec{Nodes: "x"}.Validate("", nil)},
			{"mode", rancher.Spec{Mode: "x"}.Validate(gke.ClusterSpec{})},
			{"stack", deployments.Spec{}.Validate(ctx)},
			{"timeZone", rotation.Policy{Schedule: "daily", TimeZone: "x"}.Validate()},
		} {
			assert.Contains(t, listProblemPaths(t, c.err), c.expectedPath)
		}
		return nil
	})
	require.NoError(t, err)
}
