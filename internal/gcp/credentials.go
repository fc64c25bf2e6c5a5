package gcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/credentials/impersonate"
	"golang.org/x/oauth2"
)

// Credentials select the identity to sign in with: AccessToken if it is set, otherwise PathOrJSON if it is set,
// otherwise the Application Default Credentials.
type Credentials struct {
	// AccessToken is a fixed token, which cannot be renewed.
	AccessToken string
	// PathOrJSON is the path or the content of a credentials file of any type.
	PathOrJSON string
	// ImpersonatedAccount, if set, is the service account that the identity impersonates through the Delegates.
	ImpersonatedAccount string
	Delegates           []string
	// Scopes are OAuth scopes, as URLs or short names.
	Scopes []string
}

// canExpire is false for a gcloud login and for the metadata server, which issue tokens indefinitely.
func (c Credentials) canExpire() bool {
	return c.AccessToken != "" || c.PathOrJSON != "" || os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != ""
}

// fetchToken loads the credentials and requests a new access token. It caches nothing, so it fails as soon as the
// credentials stop working.
func (c Credentials) fetchToken(ctx context.Context) (*oauth2.Token, error) {
	provider, err := c.loadTokenProvider()
	if err != nil {
		return nil, err
	}
	token, err := requestToken(ctx, provider)
	if err != nil || c.ImpersonatedAccount == "" {
		return token, err
	}
	impersonated, err := impersonate.NewCredentials(&impersonate.CredentialsOptions{
		TargetPrincipal: c.ImpersonatedAccount, Delegates: c.Delegates, Scopes: ExpandScopes(c.Scopes),
		Client: &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token)}},
	})
	if err != nil {
		return nil, err
	}
	return requestToken(ctx, impersonated)
}

func requestToken(ctx context.Context, provider auth.TokenProvider) (*oauth2.Token, error) {
	token, err := provider.Token(ctx)
	if err != nil {
		return nil, err
	}
	return &oauth2.Token{AccessToken: token.Value, TokenType: token.Type, Expiry: token.Expiry}, nil
}

// loadTokenProvider loads the credentials that apply before any impersonation. It requests no token.
func (c Credentials) loadTokenProvider() (auth.TokenProvider, error) {
	if c.AccessToken != "" {
		return fixedToken(c.AccessToken), nil
	}
	options := &credentials.DetectOptions{Scopes: ExpandScopes(c.Scopes)}
	if c.PathOrJSON == "" {
		detected, err := credentials.DetectDefault(options)
		if err != nil {
			return nil, err
		}
		if len(detected.JSON()) == 0 {
			return detected, nil // They come from the metadata server.
		}
		return parseCredentialsFile(detected.JSON(), options)
	}
	content := []byte(c.PathOrJSON)
	if !strings.HasPrefix(strings.TrimSpace(c.PathOrJSON), "{") {
		var err error
		if content, err = os.ReadFile(c.PathOrJSON); err != nil {
			// The message omits err, which contains the value. That may be a malformed key.
			return nil, errors.New("the provider's credentials setting is neither JSON nor the path of a readable file")
		}
	}
	return parseCredentialsFile(content, options)
}

// parseCredentialsFile accepts every credential type, as Google's provider does: the file is the user's own.
func parseCredentialsFile(content []byte, options *credentials.DetectOptions) (auth.TokenProvider, error) {
	var file struct {
		Type     credentials.CredType `json:"type"`
		TokenURI string               `json:"token_uri"`
	}
	if err := json.Unmarshal(content, &file); err != nil {
		return nil, fmt.Errorf("parsing the credentials file: %w", err)
	}
	// Google's provider uses the token_uri of user credentials, but the auth library ignores it.
	if file.Type == credentials.AuthorizedUser {
		options.TokenURL = file.TokenURI
	}
	return credentials.NewCredentialsFromJSON(file.Type, content, options)
}

// fixedToken is an access token whose expiry is not known.
type fixedToken string

// Token implements auth.TokenProvider.
func (t fixedToken) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: string(t)}, nil
}
