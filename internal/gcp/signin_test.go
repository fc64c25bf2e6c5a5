package gcp_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/retry"
)

// No test in this file may leave both GOOGLE_OAUTH_ACCESS_TOKEN and GOOGLE_APPLICATION_CREDENTIALS empty while it loads
// the default credentials: the auth library would probe the metadata server.

const diskPath = "projects/acme/zones/europe-west1-b/disks/data"

// redirectingTransport sends every request to server, and keeps the original host in the Host header.
type redirectingTransport struct{ server *httptest.Server }

func (r redirectingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "http", r.server.Listener.Addr().String()
	return r.server.Client().Transport.RoundTrip(request)
}

// startGoogleServer routes all requests of http.DefaultTransport to a test server, and returns that server's mux. Its
// Compute API accepts only the access token "valid".
func startGoogleServer(t *testing.T) *http.ServeMux {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("GET compute.googleapis.com/compute/v1/"+diskPath, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer valid", r.Header.Get("Authorization"))
		writeJSON(w, http.StatusOK, `{}`)
	})
	server := httptest.NewServer(mux)
	original := http.DefaultTransport
	http.DefaultTransport = redirectingTransport{server}
	t.Cleanup(func() {
		http.DefaultTransport = original
		server.Close()
	})
	t.Setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", "")
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", writeUserCredentials(t))
	return mux
}

func writeJSON(w http.ResponseWriter, code int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body)
}

const (
	tokenEndpoint   = "POST oauth2.test/token"
	validToken      = `{"access_token": "valid", "expires_in": 3600}`
	invalidGrant    = `{"error": "invalid_grant"}`
	userCredentials = `{"type": "authorized_user", "client_id": "id", "client_secret": "secret",
		"refresh_token": "refresh", "token_uri": "https://oauth2.test/token"}`
)

func writeUserCredentials(t *testing.T) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(path, []byte(userCredentials), 0o600))
	return path
}

func TestSignInReportsExpiryOfFixedToken(t *testing.T) {
	mux := startGoogleServer(t)
	mux.HandleFunc("POST oauth2.googleapis.com/tokeninfo", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "valid", r.PostFormValue("access_token"))
		writeJSON(w, http.StatusOK, `{"expires_in": "360"}`)
	})
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "valid")
	client, err := gcp.SignIn(t.Context())
	require.NoError(t, err)

	expiry := client.GetExpiry(t.Context())
	assert.WithinDuration(t, time.Now().Add(6*time.Minute), expiry.At, 30*time.Second)
	assert.False(t, expiry.Renewed)
	_, err = client.ResourceExists(t.Context(), diskPath)
	require.NoError(t, err)
}

func TestSignInReportsNoExpiryIfTokenInfoFails(t *testing.T) {
	startGoogleServer(t)
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "valid")
	client, err := gcp.SignIn(t.Context())
	require.NoError(t, err)
	assert.Zero(t, client.GetExpiry(t.Context()))
}

func TestSignInKeepsLastTokenAfterCredentialsAreRevoked(t *testing.T) {
	var revoked atomic.Bool
	startGoogleServer(t).HandleFunc(tokenEndpoint, func(w http.ResponseWriter, _ *http.Request) {
		if revoked.Load() {
			writeJSON(w, http.StatusBadRequest, invalidGrant)
		} else {
			writeJSON(w, http.StatusOK, validToken)
		}
	})
	client, err := gcp.SignIn(t.Context())
	require.NoError(t, err)
	expiry := client.GetExpiry(t.Context())
	assert.WithinDuration(t, time.Now().Add(time.Hour), expiry.At, 30*time.Second)
	assert.True(t, expiry.Renewed)

	revoked.Store(true)
	assert.Equal(t, gcp.Expiry{At: expiry.At}, client.GetExpiry(t.Context()))
	_, err = client.ResourceExists(t.Context(), diskPath)
	require.NoError(t, err)
}

func TestSignInDoesNotRetryRevokedCredentials(t *testing.T) {
	var requestCount atomic.Int64
	startGoogleServer(t).HandleFunc(tokenEndpoint, func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		writeJSON(w, http.StatusBadRequest, invalidGrant)
	})
	client, err := gcp.SignIn(t.Context())
	require.NoError(t, err)

	_, err = client.ResourceExists(t.Context(), diskPath)
	assert.EqualValues(t, 1, requestCount.Load())
	require.ErrorIs(t, err, retry.ErrCredentials)
	assert.ErrorContains(t, err, "invalid_grant")
}

func TestSignInRetriesUnavailableTokenEndpoint(t *testing.T) {
	var requestCount atomic.Int64
	startGoogleServer(t).HandleFunc(tokenEndpoint, func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) <= 2 {
			writeJSON(w, http.StatusServiceUnavailable, `{}`)
		} else {
			writeJSON(w, http.StatusOK, validToken)
		}
	})
	client, err := gcp.SignIn(t.Context())
	require.NoError(t, err)
	exists, err := client.ResourceExists(t.Context(), diskPath)
	require.NoError(t, err)
	assert.True(t, exists)
}

func TestSignInFailsIfCredentialsFileIsMissing(t *testing.T) {
	startGoogleServer(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json"))
	_, err := gcp.SignIn(t.Context())
	assert.ErrorContains(t, err, "gcloud auth application-default login")
}

func newAuthenticator(credentials gcp.Credentials) *gcp.Authenticator {
	credentials.Scopes = []string{"cloud-platform"}
	return gcp.NewAuthenticator("", func() (gcp.Credentials, error) { return credentials, nil })
}

func TestAuthenticatorAcceptsPathOrJSON(t *testing.T) {
	startGoogleServer(t).HandleFunc(tokenEndpoint, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, validToken)
	})
	for _, pathOrJSON := range []string{writeUserCredentials(t), "\n" + userCredentials} {
		token, err := newAuthenticator(gcp.Credentials{PathOrJSON: pathOrJSON}).Token()
		require.NoError(t, err)
		assert.Equal(t, "valid", token.AccessToken)
	}
}

func TestAuthenticatorErrorOmitsUnreadableCredentials(t *testing.T) {
	startGoogleServer(t)
	_, err := newAuthenticator(gcp.Credentials{PathOrJSON: "base64-of-a-key"}).Token()
	require.ErrorIs(t, err, retry.ErrCredentials)
	assert.NotContains(t, err.Error(), "base64-of-a-key")
}

func TestAuthenticatorImpersonatesServiceAccount(t *testing.T) {
	const endpoint = "POST iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/target:generateAccessToken"
	startGoogleServer(t).HandleFunc(endpoint, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer source", r.Header.Get("Authorization"))
		var request struct{ Delegates, Scope []string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, []string{"projects/-/serviceAccounts/delegate"}, request.Delegates)
		assert.Equal(t, []string{"https://www.googleapis.com/auth/cloud-platform"}, request.Scope)
		expiry := time.Now().Add(time.Hour).Format(time.RFC3339)
		writeJSON(w, http.StatusOK, fmt.Sprintf(`{"accessToken": "impersonated", "expireTime": %q}`, expiry))
	})
	token, err := newAuthenticator(gcp.Credentials{
		AccessToken: "source", ImpersonatedAccount: "target", Delegates: []string{"delegate"},
	}).Token()
	require.NoError(t, err)
	assert.Equal(t, "impersonated", token.AccessToken)
}
