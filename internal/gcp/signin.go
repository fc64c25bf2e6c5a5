package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"

	"github.com/poolshift/poolshift/internal/retry"
)

const signInTimeout = time.Minute

// SignIn returns a client for a program that runs without Pulumi. It uses GOOGLE_OAUTH_ACCESS_TOKEN or else the
// Application Default Credentials, and the same endpoint variables as Google's provider.
func SignIn(context.Context) (*Client, error) {
	credentials := Credentials{AccessToken: os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN"), Scopes: []string{"cloud-platform"}}
	if _, err := credentials.loadTokenProvider(); err != nil {
		return nil, fmt.Errorf("%w: run `gcloud auth application-default login`", err)
	}
	authenticator := NewAuthenticator("", func() (Credentials, error) { return credentials, nil })
	settings := Settings{Tokens: authenticator, Expiry: func(ctx context.Context) Expiry {
		expiry, _ := authenticator.GetExpiry(ctx) // Without a token, the API calls report the error.
		return expiry
	}}
	settings.ResolveEndpoints(getEnvironmentSetting)
	return NewClient(settings), nil
}

// getEnvironmentSetting is the SettingFunc of a program that has no provider config.
func getEnvironmentSetting(_ string, variables ...string) (value string) {
	for _, variable := range variables {
		value = cmp.Or(value, os.Getenv(variable))
	}
	return value
}

// Authenticator signs in to Google Cloud. It is an oauth2.TokenSource.
type Authenticator struct {
	getCredentials func() (Credentials, error)
	tokenInfoURL   string
	// lastToken is the most recent token. It may remain valid after the credentials have expired.
	lastToken atomic.Pointer[oauth2.Token]
}

// NewAuthenticator returns an Authenticator that calls getCredentials for each sign-in. An empty universeDomain means
// googleapis.com.
func NewAuthenticator(universeDomain string, getCredentials func() (Credentials, error)) *Authenticator {
	tokenInfoURL := "https://oauth2." + cmp.Or(universeDomain, defaultUniverseDomain) + "/tokeninfo"
	return &Authenticator{getCredentials: getCredentials, tokenInfoURL: tokenInfoURL}
}

// Token returns a new access token, or the previous one if sign-in fails and that is still valid. Unless the failure is
// transient, the error wraps retry.ErrCredentials so that callers do not retry it.
func (a *Authenticator) Token() (*oauth2.Token, error) {
	token, err := a.renewToken(context.Background())
	if err == nil {
		return token, nil
	}
	if last := a.lastToken.Load(); last.Valid() {
		return last, nil
	}
	if isTransientSignInError(err) {
		return nil, err
	}
	return nil, WrapCredentialsError(err)
}

func (a *Authenticator) renewToken(ctx context.Context) (*oauth2.Token, error) {
	credentials, err := a.getCredentials()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	token, err := credentials.fetchToken(ctx)
	if err == nil {
		a.lastToken.Store(token)
	}
	return token, err
}

// isTransientSignInError reports whether the token endpoint was unreachable or temporarily unavailable.
func isTransientSignInError(err error) bool {
	if authErr, ok := errors.AsType[*auth.Error](err); ok && authErr.Response != nil {
		return authErr.Temporary()
	}
	_, isRequestError := errors.AsType[*url.Error](err)
	return isRequestError
}

// WrapCredentialsError wraps err, a failure to obtain an access token, in retry.ErrCredentials unless it already is.
func WrapCredentialsError(err error) error {
	if errors.Is(err, retry.ErrCredentials) {
		return err
	}
	return fmt.Errorf("%w for Google Cloud: %w", retry.ErrCredentials, err)
}
