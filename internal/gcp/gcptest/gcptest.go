// Package gcptest fakes Google's APIs in unit tests. It opens no socket, so it also works under testing/synctest.
package gcptest

import (
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/poolshift/poolshift/internal/gcp"
)

// NewClient returns a client whose requests are served by handler.
func NewClient(handler http.Handler) *gcp.Client {
	return gcp.NewClientForTransport(NewTransport(handler))
}

// NewTransport returns a transport that serves each request in memory by calling handler.
func NewTransport(handler http.Handler) http.RoundTripper { return handlerTransport{handler} }

type handlerTransport struct{ handler http.Handler }

// RoundTrip implements http.RoundTripper.
func (t handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer func() { _ = request.Body.Close() }()
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, request.Clone(request.Context()))
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// RespondJSON returns a handler that responds with status 200 and body.
func RespondJSON(body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	})
}
