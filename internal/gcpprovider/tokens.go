package gcpprovider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"golang.org/x/oauth2"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/retry"
)

const (
	// tokenCacheDuration is short because the provider does not report when a token expires. A 401 also clears the
	// cache.
	tokenCacheDuration = time.Minute
	tokenRetryTimeout  = 3 * time.Second
)

// providerSettings is the part of engine.Provider that a client needs.
type providerSettings interface {
	HasSettings() bool
	GetSetting(key string, variables ...string) string
}

// providerTokenSource gets access tokens from the provider, so that it has the same identity however the provider was
// configured.
//
// With a credentials file that is not a key, such as a CI runner's, the provider cannot renew its token: it uses the
// context of its Configure call, which is already canceled. So if the provider fails, the token source signs in with
// the provider's settings.
type providerTokenSource struct {
	provider         providerSettings
	getProviderToken func() (string, error)
	fallback         *gcp.Authenticator
}

func newProviderTokenSource(provider providerSettings, getProviderToken func() (string, error)) *providerTokenSource {
	fallback := gcp.NewAuthenticator(provider.GetSetting("universeDomain"), func() (gcp.Credentials, error) {
		return readCredentials(provider)
	})
	return &providerTokenSource{provider: provider, getProviderToken: getProviderToken, fallback: fallback}
}

// Token implements oauth2.TokenSource. Its error wraps retry.ErrCredentials.
func (s *providerTokenSource) Token() (*oauth2.Token, error) {
	token, err := retry.Do(context.Background(), tokenRetryTimeout, retry.IsAnyError, func() (*oauth2.Token, error) {
		accessToken, err := s.getProviderToken()
		if err != nil && s.provider.HasSettings() {
			return s.fallback.Token()
		}
		return &oauth2.Token{AccessToken: accessToken, Expiry: time.Now().Add(tokenCacheDuration)}, err
	})
	if err != nil {
		return nil, gcp.WrapCredentialsError(err)
	}
	return token, nil
}

// getExpiry reports when the provider's credentials stop working.
func (s *providerTokenSource) getExpiry(ctx context.Context) gcp.Expiry {
	if !s.provider.HasSettings() {
		return gcp.Expiry{}
	}
	if expiry, err := s.fallback.GetExpiry(ctx); err == nil {
		return expiry
	}
	// The credentials have expired, but the provider may still have a valid token.
	accessToken, _ := s.getProviderToken() // Without a token, the API calls report the error.
	return s.fallback.QueryTokenExpiry(ctx, accessToken)
}

// readCredentials uses the provider's order of precedence: its config before the environment, and an access token
// before a credentials file.
func readCredentials(provider providerSettings) (gcp.Credentials, error) {
	credentials := gcp.Credentials{
		AccessToken:         provider.GetSetting("accessToken"),
		PathOrJSON:          provider.GetSetting("credentials"),
		ImpersonatedAccount: provider.GetSetting("impersonateServiceAccount", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"),
		Scopes:              []string{"cloud-platform", "userinfo-email"},
	}
	if credentials.AccessToken == "" && credentials.PathOrJSON == "" {
		credentials.AccessToken = os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN")
		credentials.PathOrJSON = cmp.Or(
			os.Getenv("GOOGLE_CREDENTIALS"), os.Getenv("GOOGLE_CLOUD_KEYFILE_JSON"), os.Getenv("GCLOUD_KEYFILE_JSON"))
	}
	if credentials.ImpersonatedAccount != "" {
		delegates := cmp.Or(provider.GetSetting("impersonateServiceAccountDelegates"), "[]")
		if err := json.Unmarshal([]byte(delegates), &credentials.Delegates); err != nil {
			return credentials, fmt.Errorf("parsing gcp:impersonateServiceAccountDelegates as a JSON list: %w", err)
		}
	}
	return credentials, nil
}
