package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"

	"github.com/poolshift/poolshift/internal/engine/outputs"
)

// Provider is a configured provider, explicit or default.
type Provider struct {
	// Reference identifies the provider, in the form <URN>::<ID>. It is empty in the result of GetChildProvider.
	Reference string

	ctx     *pulumi.Context
	backend backend
	pkg     string
	// urn is empty for the default provider.
	urn resource.URN
}

// GetChildProvider returns the provider of package pkg that the children of component inherit. The result does not
// support Invoke, because only the package's SDK knows which version of the default provider to request. It blocks,
// like outputs.Await.
func GetChildProvider(ctx *pulumi.Context, component *pulumi.ResourceState, pkg string) (Provider, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return Provider{}, err
	}
	provider := Provider{ctx: ctx, backend: conn.backend, pkg: pkg}
	if explicit := component.GetProvider(pkg + "::"); explicit != nil {
		urn, err := outputs.Await[resource.URN](ctx, explicit.URN())
		provider.urn = urn.Value
		return provider, err
	}
	return provider, nil
}

// GetResourceProvider returns the provider of a custom resource that this run has registered. It blocks, like
// outputs.Await.
func GetResourceProvider(ctx *pulumi.Context, custom pulumi.CustomResource) (Provider, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return Provider{}, err
	}
	urn, err := outputs.Await[resource.URN](ctx, custom.URN())
	if err != nil {
		return Provider{}, err
	}
	registered, err := conn.backend.getResource(urn.Value)
	if err != nil {
		return Provider{}, fmt.Errorf("finding the provider of %s: %w", urn.Value, err)
	}
	if registered.providerReference == "" {
		return Provider{}, fmt.Errorf("the engine returned no provider for %s", urn.Value)
	}
	return parseProviderReference(ctx, conn.backend, registered.providerReference), nil
}

// parseProviderReference parses reference, which has the form <URN>::<ID>.
func parseProviderReference(ctx *pulumi.Context, backend backend, reference string) Provider {
	provider := Provider{Reference: reference, ctx: ctx, backend: backend}
	prefix, _, _ := strings.CutLast(reference, "::")
	if urn := resource.URN(prefix); urn.IsValid() {
		provider.pkg = urn.Type().Name().String()
		if name := urn.Name(); name != "default" && !strings.HasPrefix(name, "default_") {
			provider.urn = urn
		}
	}
	return provider
}

// Invoke calls the provider function with the given token and no arguments.
func (p Provider) Invoke(ctx context.Context, token string) (map[string]any, error) {
	return p.backend.invoke(ctx, &pulumirpc.ResourceInvokeRequest{Tok: token, Provider: p.Reference})
}

// HasSettings reports whether Setting can read the provider's config. It cannot for an explicit provider that has
// been removed from the program.
func (p Provider) HasSettings() bool {
	if p.urn == "" {
		return true
	}
	_, err := p.backend.getResource(p.urn)
	return err == nil
}

// GetSetting resolves a setting as the provider does: from key in its config, or else from the first of the environment
// variables that is set. A structured value is returned as JSON.
func (p Provider) GetSetting(key string, variables ...string) string {
	value := p.getConfigValue(key)
	for _, variable := range variables {
		value = cmp.Or(value, os.Getenv(variable))
	}
	return value
}

func (p Provider) getConfigValue(key string) string {
	if p.urn == "" {
		value, _ := p.ctx.GetConfig(p.pkg + ":" + key)
		return value
	}
	registered, _ := p.backend.getResource(p.urn) // HasSettings reports this error.
	switch value := registered.outputs[key].(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		encoded, _ := json.Marshal(value) // It contains only JSON types.
		return string(encoded)
	}
}
