package mocks

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/typetokens"
)

// monitor is a pulumi.MockResourceMonitor that replaces the engine and the providers during one run.
type monitor struct {
	project, stack string
	// stored holds the resources of the previous update.
	stored []Resource

	mu        sync.Mutex
	resources []Resource
}

func (m *monitor) listResources() []Resource {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(slices.Values(m.resources), func(a, b Resource) int { return cmp.Compare(a.URN, b.URN) })
}

// Call implements getClientConfig, the only provider function that the components invoke. For any other function it
// returns the arguments.
func (m *monitor) Call(call pulumi.MockCallArgs) (resource.PropertyMap, error) {
	if call.Token == "gcp:organizations/getClientConfig:getClientConfig" {
		return resource.NewPropertyMapFromMap(map[string]any{"project": GoogleProject}), nil
	}
	return call.Args, nil
}

// NewResource records the resource, and returns its inputs and the computed properties as its outputs.
func (m *monitor) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	var parentType tokens.Type
	parent := resource.URN(args.RegisterRPC.GetParent())
	if parent != "" && parent.QualifiedType() != resource.RootStackType {
		parentType = parent.QualifiedType()
	}
	urn := resource.NewURN(
		tokens.QName(m.stack), tokens.PackageName(m.project), parentType, tokens.Type(args.TypeToken), args.Name)
	r := Resource{URN: string(urn), Type: args.TypeToken, Name: args.Name, Options: args.RegisterRPC, inputs: args.Inputs}
	r.outputs = resource.NewPropertyMapFromMap(computeOutputs(r))
	maps.Copy(r.outputs, args.Inputs)
	m.mu.Lock()
	m.resources = append(m.resources, r)
	m.mu.Unlock()
	return cmp.Or(args.ID, args.Name+"-id"), r.outputs, runStateMigrations(r, m.stored)
}

// computeOutputs returns the outputs that a provider would add.
func computeOutputs(r Resource) map[string]any {
	switch r.Type {
	case priorstate.StashType:
		return map[string]any{"output": r.Input("input")}
	case rotationstate.SeedType:
		// The value changes with the keepers, as it does with the real provider.
		return map[string]any{"hex": generation.ComputeDigest(fmt.Sprint(r.URN, r.Input("keepers")))}
	case Cluster:
		return map[string]any{"endpoint": "192.0.2.1", "masterAuth": map[string]any{"clusterCaCertificate": "Y2E="}}
	case typetokens.ServiceAccount:
		email := fmt.Sprintf("%s@%s.iam.gserviceaccount.com", r.Input("accountId"), GoogleProject)
		return map[string]any{
			"email": email, "member": "serviceAccount:" + email, "project": GoogleProject,
			"name": "projects/" + GoogleProject + "/serviceAccounts/" + email,
		}
	case "gcp:serviceaccount/key:Key":
		return map[string]any{"privateKey": base64.StdEncoding.EncodeToString([]byte("{}"))}
	case "gcp:iam/workloadIdentityPool:WorkloadIdentityPool":
		poolID := r.Input("workloadIdentityPoolId")
		return map[string]any{"name": fmt.Sprintf("projects/123/locations/global/workloadIdentityPools/%s", poolID)}
	case typetokens.Address:
		return map[string]any{"address": "192.0.2.2"}
	}
	return map[string]any{}
}
