package rancher

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testServerURL = "https://rancher.test"

// fakeResponse is an HTTP response, or a transport error if err is set.
type fakeResponse struct {
	status int
	body   string
	err    error
}

var (
	activeResponse      = fakeResponse{status: http.StatusOK, body: `{"id": "c-1", "state": "active"}`}
	unavailableResponse = fakeResponse{status: http.StatusServiceUnavailable}
	pendingResponse     = fakeResponse{
		status: http.StatusOK, body: `{"id": "c-1", "state": "pending", "transitioningMessage": "Waiting for agent"}`,
	}
)

// fakeTransport returns responses in order, and then repeats the last one. It opens no socket.
type fakeTransport struct {
	responses []fakeResponse
	requests  []*http.Request
}

func (f *fakeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response := f.responses[min(len(f.requests), len(f.responses)-1)]
	f.requests = append(f.requests, request)
	if response.err != nil {
		return nil, response.err
	}
	return &http.Response{StatusCode: response.status, Body: io.NopCloser(strings.NewReader(response.body))}, nil
}

func newTestClient(responses ...fakeResponse) (*apiClient, *fakeTransport) {
	transport := &fakeTransport{responses: responses}
	return newAPIClient(testServerURL, "api-token", transport), transport
}

func TestClientRetriesTransientErrors(t *testing.T) {
	for _, test := range []struct {
		name    string
		failure fakeResponse
	}{
		{"status 429", fakeResponse{status: http.StatusTooManyRequests}},
		{"status 500", fakeResponse{status: http.StatusInternalServerError}},
		{"status 503", unavailableResponse},
		{"network error", fakeResponse{err: &net.OpError{Op: "dial", Err: errors.New("connection refused")}}},
		{"unexpected EOF", fakeResponse{err: io.ErrUnexpectedEOF}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, transport := newTestClient(test.failure, test.failure, activeResponse)
				cluster, err := client.getCluster(t.Context(), "c-1")
				require.NoError(t, err)
				assert.Equal(t, apiCluster{ID: "c-1", State: "active"}, cluster)
				assert.Len(t, transport.requests, 3)
			})
		})
	}
}

func TestClientDoesNotRetryPermanentErrors(t *testing.T) {
	for _, test := range []struct {
		name          string
		failure       fakeResponse
		expectedError string
	}{
		{"status 401", fakeResponse{status: http.StatusUnauthorized}, "401 Unauthorized"},
		{"status 403", fakeResponse{status: http.StatusForbidden}, "403 Forbidden"},
		{"status 404", fakeResponse{status: http.StatusNotFound}, "404 Not Found"},
		{"status 501", fakeResponse{status: http.StatusNotImplemented}, "501 Not Implemented"},
		{
			"untrusted certificate",
			fakeResponse{err: &tls.CertificateVerificationError{Err: errors.New("unknown authority")}},
			"unknown authority; for a private CA, set rancher2:caCerts",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, transport := newTestClient(test.failure, activeResponse)
				_, err := client.getCluster(t.Context(), "c-1")
				require.ErrorContains(t, err, "calling Rancher at "+testServerURL)
				require.ErrorContains(t, err, test.expectedError)
				assert.Len(t, transport.requests, 1)
			})
		})
	}
}

func TestClientStopsRetryingWithinTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newTestClient(unavailableResponse)
		start := time.Now()
		_, err := client.getCluster(t.Context(), "c-1")
		require.ErrorIs(t, err, statusError(http.StatusServiceUnavailable))
		assert.LessOrEqual(t, time.Since(start), 10*time.Second)
		// The client stops early if its next delay, which is at most 6.5s with jitter, would exceed the timeout.
		assert.Greater(t, time.Since(start), 3500*time.Millisecond)
	})
}

func newTokenListResponse(manifestURL string) fakeResponse {
	return fakeResponse{status: http.StatusOK, body: `{"data": [{}, {"manifestUrl": "` + manifestURL + `"}]}`}
}

func TestClientSendsAPITokenOnlyToServerURL(t *testing.T) {
	for _, test := range []struct{ name, manifestURL, expectedHeader string }{
		{"same host", testServerURL + "/v3/import/a.yaml", "Bearer api-token"},
		{"host with the same prefix", testServerURL + ".other.test/v3/import/a.yaml", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			client, transport := newTestClient(
				newTokenListResponse(test.manifestURL), fakeResponse{status: http.StatusOK, body: "kind: Namespace"})
			manifest, err := client.getAgentManifest(t.Context(), "c-1")
			require.NoError(t, err)
			assert.Equal(t, "kind: Namespace", string(manifest))
			require.Len(t, transport.requests, 2)
			assert.Equal(t, test.expectedHeader, transport.requests[1].Header.Get("Authorization"))
		})
	}
}

func TestManifestErrorsOmitRegistrationToken(t *testing.T) {
	for _, test := range []struct{ name, scheme, expectedError string }{
		{"transport error", "https", "unexpected EOF"},
		{"URL without TLS", "http", "server-url"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				manifestURL := test.scheme + "://rancher.test/v3/import/registration-token.yaml"
				client, _ := newTestClient(newTokenListResponse(manifestURL), fakeResponse{err: io.ErrUnexpectedEOF})
				_, err := client.getAgentManifest(t.Context(), "c-1")
				require.ErrorContains(t, err, test.expectedError)
				assert.NotContains(t, err.Error(), "registration-token")
			})
		})
	}
}

const pendingStatus = "cluster c-1 to become active in Rancher; its state is pending. Waiting for agent"

func TestWaitUntilActivePollsThroughTransientErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, transport := newTestClient(pendingResponse, unavailableResponse, pendingResponse, activeResponse)
		var statuses []string
		err := client.waitUntilActive(t.Context(), "c-1", func(status string) { statuses = append(statuses, status) })
		require.NoError(t, err)
		assert.Equal(t, []string{pendingStatus, pendingStatus}, statuses)
		require.Len(t, transport.requests, 4)
		assert.Equal(t, testServerURL+"/v3/clusters/c-1", transport.requests[3].URL.String())
	})
}

func TestWaitUntilActiveReportsLastStateOnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newTestClient(pendingResponse)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
		defer cancel()
		start := time.Now()
		require.ErrorContains(t, client.waitUntilActive(ctx, "c-1", func(string) {}), pendingStatus)
		assert.Equal(t, 30*time.Minute, time.Since(start))
	})
}

// This is a known limitation: an outage that exceeds retryTimeout ends the wait long before its own timeout.
func TestWaitUntilActiveFailsWhenRetriesAreExhausted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newTestClient(pendingResponse, unavailableResponse)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
		defer cancel()
		start := time.Now()
		err := client.waitUntilActive(ctx, "c-1", func(string) {})
		require.ErrorIs(t, err, statusError(http.StatusServiceUnavailable))
		assert.Less(t, time.Since(start), 11*time.Second)
	})
}
