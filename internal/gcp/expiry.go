package gcp

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const tokenInfoTimeout = 10 * time.Second

// Expiry describes when credentials stop working.
type Expiry struct {
	// At is when the most recent access token expires. It is zero if the credentials have no known expiry.
	At time.Time
	// Renewed is true if that token has just been issued, so that it can probably be renewed again.
	Renewed bool
}

// GetExpiry reports when the credentials stop working. A fixed token cannot be renewed, and neither can one that a CI
// runner obtained with an OIDC token that has since expired. It fails if sign-in fails and no earlier token is valid.
func (a *Authenticator) GetExpiry(ctx context.Context) (Expiry, error) {
	credentials, err := a.getCredentials()
	if err != nil || !credentials.canExpire() {
		return Expiry{}, err
	}
	if credentials.AccessToken != "" {
		return a.QueryTokenExpiry(ctx, credentials.AccessToken), nil
	}
	token, err := a.renewToken(ctx)
	if err == nil {
		return Expiry{At: token.Expiry, Renewed: true}, nil
	}
	if last := a.lastToken.Load(); last.Valid() {
		return Expiry{At: last.Expiry}, nil
	}
	return Expiry{}, err
}

// QueryTokenExpiry queries Google's tokeninfo endpoint for the expiry of accessToken. It returns the zero Expiry if the
// query fails, because that must not fail a drain.
func (a *Authenticator) QueryTokenExpiry(ctx context.Context, accessToken string) Expiry {
	ctx, cancel := context.WithTimeout(ctx, tokenInfoTimeout)
	defer cancel()
	// The token is sent in the body, which proxies do not log.
	body := strings.NewReader(url.Values{"access_token": {accessToken}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.tokenInfoURL, body)
	if err != nil {
		return Expiry{}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Expiry{}
	}
	defer func() { _ = response.Body.Close() }()
	var info struct {
		ExpiresIn json.Number `json:"expires_in"`
	}
	_ = json.NewDecoder(response.Body).Decode(&info) // An error response has no expires_in, which fails below.
	seconds, err := info.ExpiresIn.Int64()
	if err != nil {
		return Expiry{}
	}
	return Expiry{At: time.Now().Add(time.Duration(seconds) * time.Second)}
}
