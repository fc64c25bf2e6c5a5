// Package gcp signs in to Google Cloud and makes the API calls for which the Pulumi provider has no resource. It does
// not depend on Pulumi.
package gcp

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"k8s.io/client-go/transport"
)

const (
	defaultUniverseDomain = "googleapis.com"
	requestTimeout        = 2 * time.Minute
)

// Settings are the endpoints of Google's APIs and the source of access tokens for them.
type Settings struct {
	Tokens oauth2.TokenSource
	// Expiry reports when Tokens stops returning valid tokens.
	Expiry func(context.Context) Expiry
	// ContainerRoot is the base URL of the GKE API, without the API version. The others include the version.
	ContainerRoot, ComputeRoot, ResourceManagerRoot, ServiceUsageRoot string
	// BillingProject, if set, is billed for the requests and their quota.
	BillingProject string
	// Transport sends the API requests. If it is nil, http.DefaultTransport does.
	Transport http.RoundTripper
}

// SettingFunc returns the provider setting named key, or else the first of the environment variables that is set.
type SettingFunc func(key string, variables ...string) string

// ResolveEndpoints sets the base URLs and the billing project in the same way as Google's provider.
func (s *Settings) ResolveEndpoints(getSetting SettingFunc) {
	universeDomain := cmp.Or(getSetting("universeDomain"), defaultUniverseDomain)
	containerURL := cmp.Or(getSetting("containerCustomEndpoint", "GOOGLE_CONTAINER_CUSTOM_ENDPOINT"),
		"https://container."+universeDomain+"/v1/")
	// The provider's setting ends with an API version, but the client library appends its own.
	if root, _, found := strings.CutLast(strings.TrimSuffix(containerURL, "/"), "/"); found {
		s.ContainerRoot = root + "/"
	}
	s.ComputeRoot = cmp.Or(getSetting("computeCustomEndpoint", "GOOGLE_COMPUTE_CUSTOM_ENDPOINT"),
		"https://compute."+universeDomain+"/compute/v1/")
	s.ResourceManagerRoot = cmp.Or(
		getSetting("resourceManagerCustomEndpoint", "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT"),
		"https://cloudresourcemanager."+universeDomain+"/v1/")
	s.ServiceUsageRoot = cmp.Or(getSetting("serviceUsageCustomEndpoint", "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT"),
		"https://serviceusage."+universeDomain+"/v1/")
	if getSetting("userProjectOverride", "USER_PROJECT_OVERRIDE") == "true" {
		s.BillingProject = getSetting("billingProject", "GOOGLE_BILLING_PROJECT")
	}
}

// Client calls Google's APIs with one identity.
type Client struct {
	// Authorize wraps a transport so that its requests carry the client's access token, which the Kubernetes API of a
	// GKE cluster also accepts.
	Authorize func(http.RoundTripper) http.RoundTripper

	httpClient *http.Client
	settings   Settings
}

// NewClient returns a Client that uses settings.
func NewClient(settings Settings) *Client {
	authorize := transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(settings.Tokens))
	base := cmp.Or(settings.Transport, http.DefaultTransport)
	if settings.BillingProject != "" {
		base = billingTransport{project: settings.BillingProject, base: base}
	}
	return &Client{
		Authorize:  authorize,
		httpClient: &http.Client{Transport: authorize(base), Timeout: requestTimeout},
		settings:   settings,
	}
}

// NewClientForTransport returns a Client that sends every request to roundTripper, with the default endpoints and a
// placeholder token that does not expire. It reads neither credentials nor the environment.
func NewClientForTransport(roundTripper http.RoundTripper) *Client {
	settings := Settings{
		Tokens:    oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "placeholder"}),
		Expiry:    func(context.Context) Expiry { return Expiry{} },
		Transport: roundTripper,
	}
	settings.ResolveEndpoints(func(string, ...string) string { return "" })
	return NewClient(settings)
}

// GetExpiry reports when the client's credentials expire.
func (c *Client) GetExpiry(ctx context.Context) Expiry { return c.settings.Expiry(ctx) }

// billingTransport bills each request to project.
type billingTransport struct {
	project string
	base    http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (t billingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("X-Goog-User-Project", t.project)
	return t.base.RoundTrip(request)
}
