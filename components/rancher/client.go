package rancher

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/retry"
)

const (
	// retryTimeout limits the time that is spent on retries of one request.
	retryTimeout     = 10 * time.Second
	requestTimeout   = time.Minute
	maxResponseBytes = 64 << 20
)

// apiClient is a read-only client for Rancher's API.
type apiClient struct {
	serverURL, token string
	http             *http.Client
}

func newAPIClient(serverURL, token string, transport http.RoundTripper) *apiClient {
	return &apiClient{
		serverURL: serverURL, token: token, http: &http.Client{Transport: transport, Timeout: requestTimeout},
	}
}

// getServerURL returns the provider's apiUrl without its path, which the provider also ignores.
func getServerURL(provider engine.Provider) string {
	parsed, err := url.Parse(provider.GetSetting("apiUrl", "RANCHER_URL"))
	if err != nil || parsed.Host == "" {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// newClientForProvider returns a client with the URL, token and CA certificates of a rancher2 provider.
func newClientForProvider(provider engine.Provider) (*apiClient, error) {
	serverURL, token := getServerURL(provider), provider.GetSetting("tokenKey", "RANCHER_TOKEN_KEY")
	if accessKey := provider.GetSetting("accessKey", "RANCHER_ACCESS_KEY"); token == "" && accessKey != "" {
		token = accessKey + ":" + provider.GetSetting("secretKey", "RANCHER_SECRET_KEY")
	}
	if !strings.HasPrefix(serverURL, "https://") || token == "" {
		return nil, errors.New("cannot connect to Rancher: set rancher2:apiUrl to an https URL and " +
			"rancher2:tokenKey to an API token, or set RANCHER_URL and RANCHER_TOKEN_KEY")
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	caCerts := provider.GetSetting("caCerts", "RANCHER_CA_CERTS")
	if caCerts != "" && !roots.AppendCertsFromPEM([]byte(caCerts)) {
		return nil, errors.New("rancher2:caCerts contains no PEM certificate")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return newAPIClient(serverURL, token, transport), nil
}

// statusError is an HTTP response status other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprintf("%d %s", int(e), http.StatusText(int(e))) }

// isRetryableError excludes status 401, because the token is static and a retry would send the same one.
func isRetryableError(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return status != http.StatusUnauthorized && retry.IsRetryableStatus(int(status))
	}
	return retry.IsNetworkError(err)
}

// getBody sends a GET request, with retries. Its errors omit requestURL, because the manifest's URL contains the
// registration token.
func (c *apiClient) getBody(ctx context.Context, requestURL string) ([]byte, error) {
	body, err := retry.Do(ctx, retryTimeout, isRetryableError, func() ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, requestURL, nil)
		if err != nil || request.URL.Scheme != "https" {
			return nil, errors.New("the server returned a URL that is not https; correct Rancher's server-url setting")
		}
		if strings.HasPrefix(requestURL, c.serverURL+"/") {
			request.Header.Set("Authorization", "Bearer "+c.token)
		}
		response, err := c.http.Do(request)
		if err != nil {
			return nil, errors.Unwrap(err) // The wrapping url.Error contains requestURL.
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode != http.StatusOK {
			return nil, statusError(response.StatusCode)
		}
		return io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = fmt.Errorf("%w; for a private CA, set rancher2:caCerts", err)
	}
	if err != nil {
		return nil, fmt.Errorf("calling Rancher at %s: %w", c.serverURL, err)
	}
	return body, nil
}

func (c *apiClient) getJSON[T any](ctx context.Context, requestURL string) (result T, err error) {
	body, err := c.getBody(ctx, requestURL)
	if err == nil {
		err = json.Unmarshal(body, &result)
	}
	return result, err
}

// apiCluster holds the fields that are used of a cluster in Rancher's API.
type apiCluster struct {
	ID, State, TransitioningMessage string
	// AgentImage is set once the agent has run.
	AgentImage string
	GKEConfig  *struct {
		ProjectID, ClusterName, Region, Zone string
		// NodePools is nil unless Rancher manages the node pools.
		NodePools []json.RawMessage
	}
}

// hasBeenActive is also true for a cluster that was active and is disconnected now.
func (c apiCluster) hasBeenActive() bool { return c.State == "active" || c.AgentImage != "" }

func (c *apiClient) getServerVersion(ctx context.Context) (string, error) {
	setting, err := c.getJSON[struct{ Value string }](ctx, c.serverURL+"/v3/settings/server-version")
	return setting.Value, err
}

func (c *apiClient) getCluster(ctx context.Context, clusterID string) (apiCluster, error) {
	return c.getJSON[apiCluster](ctx, c.serverURL+"/v3/clusters/"+url.PathEscape(clusterID))
}

// getAgentManifest looks up the manifest's URL on each call, because it contains a token that Rancher 2.15 and later
// rotate.
func (c *apiClient) getAgentManifest(ctx context.Context, clusterID string) ([]byte, error) {
	type tokenList struct {
		Data []struct{ ManifestURL string }
	}
	listURL := c.serverURL + "/v3/clusterregistrationtokens?clusterId=" + url.QueryEscape(clusterID)
	tokens, err := c.getJSON[tokenList](ctx, listURL)
	if err != nil {
		return nil, err
	}
	for _, token := range tokens.Data {
		if token.ManifestURL != "" {
			return c.getBody(ctx, token.ManifestURL)
		}
	}
	return nil, fmt.Errorf("cluster %s has no registration token with a manifest URL", clusterID)
}

func (c *apiClient) listClusters(ctx context.Context) ([]apiCluster, error) {
	type clusterPage struct {
		Data       []apiCluster
		Pagination struct{ Next string }
	}
	var clusters []apiCluster
	for pageURL := c.serverURL + "/v3/clusters"; pageURL != ""; {
		page, err := c.getJSON[clusterPage](ctx, pageURL)
		if err != nil {
			return nil, err
		}
		clusters, pageURL = append(clusters, page.Data...), page.Pagination.Next
	}
	return clusters, nil
}

// waitUntilActive polls until the cluster's state is active or ctx ends. It calls reportStatus after each other state.
func (c *apiClient) waitUntilActive(ctx context.Context, clusterID string, reportStatus func(waitingFor string)) error {
	return retry.PollUntil(ctx, func() (string, error) {
		cluster, err := c.getCluster(ctx, clusterID)
		if err != nil || cluster.State == "active" {
			return "", err
		}
		waitingFor := strings.TrimSpace(fmt.Sprintf("cluster %s to become active in Rancher; its state is %s. %s",
			clusterID, cluster.State, cluster.TransitioningMessage))
		reportStatus(waitingFor)
		return waitingFor, nil
	})
}
