// Package gcpprovider creates gcp clients from the settings of Pulumi's Google provider, and holds the Google resources
// and inputs that several components share.
package gcpprovider

import (
	"context"
	"errors"
	"net/http"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/organizations"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/gcp"
)

// ErrOffline is returned instead of a client when the program runs under mocks and no transport has been injected.
// The caller skips its lookup.
var ErrOffline = errors.New("the Google Cloud APIs are not available under Pulumi mocks")

// IgnoreOffline returns nil if err is ErrOffline, and err otherwise.
func IgnoreOffline(err error) error {
	if errors.Is(err, ErrOffline) {
		return nil
	}
	return err
}

type transportKey struct{}

// WithTransport returns a context in which NewProgramClient sends every request to transport. Unit tests use it to fake
// Google's APIs.
func WithTransport(ctx *pulumi.Context, transport http.RoundTripper) *pulumi.Context {
	return ctx.WithValue(transportKey{}, transport)
}

// NewProgramClient returns a client for the provider that the children of component inherit. The client works only
// until the program returns, so it is not for delete hooks. Under mocks it returns ErrOffline, unless ctx comes
// from WithTransport. It blocks, so call it from an ApplyT callback.
func NewProgramClient(ctx *pulumi.Context, component *pulumi.ResourceState) (*gcp.Client, error) {
	if transport, ok := ctx.Value(transportKey{}).(http.RoundTripper); ok {
		return gcp.NewClientForTransport(transport), nil
	}
	if ctx.RunningWithMocks() {
		return nil, ErrOffline
	}
	provider, err := engine.GetChildProvider(ctx, component, "gcp")
	if err != nil {
		return nil, err
	}
	return newClient(provider, func() (string, error) {
		config, err := organizations.GetClientConfig(ctx, pulumi.Parent(component))
		if err != nil {
			return "", err
		}
		return config.AccessToken, nil
	}), nil
}

// NewProgramGKEClient returns a client for the cluster at path. See NewProgramClient.
func NewProgramGKEClient(
	ctx *pulumi.Context, component *pulumi.ResourceState, path gcp.ClusterPath,
) (*gcp.GKEClient, error) {
	client, err := NewProgramClient(ctx, component)
	if err != nil {
		return nil, err
	}
	return client.NewGKEClient(ctx.Context(), path)
}

// NewHookClient returns a client for provider, which belongs to a hook's step or to a registered resource.
func NewHookClient(provider engine.Provider) *gcp.Client {
	return newClient(provider, func() (string, error) {
		config, err := provider.Invoke(context.Background(), "gcp:organizations/getClientConfig:getClientConfig")
		token, _ := config["accessToken"].(string)
		return token, err
	})
}

// NewHookGKEClient returns a client for the cluster at path, in a hook on a resource of Google's provider.
func NewHookGKEClient(ctx context.Context, step engine.Step, path gcp.ClusterPath) (*gcp.GKEClient, error) {
	api, err := NewHookClient(step.Provider()).NewGKEClient(ctx, path)
	if err == nil {
		api.Statusf = step.Statusf
	}
	return api, err
}

// newClient returns a client with the provider's tokens and endpoints.
func newClient(provider providerSettings, getProviderToken func() (string, error)) *gcp.Client {
	tokens := newProviderTokenSource(provider, getProviderToken)
	settings := gcp.Settings{Tokens: tokens, Expiry: tokens.getExpiry}
	settings.ResolveEndpoints(provider.GetSetting)
	return gcp.NewClient(settings)
}
