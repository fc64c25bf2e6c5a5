package gcpprovider

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcp/gcptest"
	"github.com/poolshift/poolshift/internal/retry"
)

func TestClientIsOfflineUnderMocks(t *testing.T) {
	_, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		_, err := NewProgramClient(ctx, &pulumi.ResourceState{})
		return err
	})
	require.ErrorIs(t, err, ErrOffline)
	assert.NoError(t, IgnoreOffline(err))
}

func TestClientUsesInjectedTransport(t *testing.T) {
	t.Setenv("GOOGLE_CONTAINER_CUSTOM_ENDPOINT", "https://ignored.test/v1/")
	path := gcp.NewClusterPath("acme", "europe-west1", "prod")
	mux := http.NewServeMux()
	mux.Handle("GET container.googleapis.com/v1/"+string(path), gcptest.RespondJSON(`{"endpoint": "192.0.2.9"}`))

	_, err := new(mocks.Stack).Up(func(ctx *pulumi.Context) error {
		api, err := NewProgramGKEClient(WithTransport(ctx, gcptest.NewTransport(mux)), &pulumi.ResourceState{}, path)
		require.NoError(t, err)
		cluster, err := api.GetCluster(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "192.0.2.9", cluster.Endpoint)

		pool, err := api.GetNodePool(t.Context(), "missing")
		assert.Nil(t, pool)
		return err
	})
	require.NoError(t, err)
}

// fakeProvider is a provider's config. If it is nil, the provider has been removed from the program.
type fakeProvider map[string]string

func (p fakeProvider) HasSettings() bool                         { return p != nil }
func (p fakeProvider) GetSetting(key string, _ ...string) string { return p[key] }

func TestTokenSourceSignsInOnlyIfProviderFails(t *testing.T) {
	providerErr := errors.New("context canceled")
	for _, test := range []struct {
		name                         string
		provider                     fakeProvider
		providerErr                  error
		expectedToken, expectedError string
	}{
		{name: "provider succeeds", provider: fakeProvider{"accessToken": "configured"}, expectedToken: "provided"},
		{
			name: "provider fails", provider: fakeProvider{"accessToken": "configured"}, providerErr: providerErr,
			expectedToken: "configured",
		},
		{
			name: "sign-in fails too", provider: fakeProvider{"credentials": "missing.json"}, providerErr: providerErr,
			expectedError: "no credentials for Google Cloud: the provider's credentials setting is neither JSON nor " +
				"the path of a readable file",
		},
		{
			name: "settings are unavailable", providerErr: providerErr,
			expectedError: "no credentials for Google Cloud: context canceled",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				getProviderToken := func() (string, error) { return "provided", test.providerErr }
				token, err := newProviderTokenSource(test.provider, getProviderToken).Token()
				if test.expectedError != "" {
					require.ErrorIs(t, err, retry.ErrCredentials)
					assert.EqualError(t, err, test.expectedError)
					return
				}
				require.NoError(t, err)
				assert.Equal(t, test.expectedToken, token.AccessToken)
			})
		})
	}
}
