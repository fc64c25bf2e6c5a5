package gcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/poolshift/poolshift/internal/retry"
)

// retryTimeout limits how long a call is retried after transient errors.
const retryTimeout = time.Minute

// IsNotFound reports whether err is a 404 response from a Google API.
func IsNotFound(err error) bool { return hasStatusCode(err, http.StatusNotFound) }

// IsForbidden reports whether err is a 403 response from a Google API.
func IsForbidden(err error) bool { return hasStatusCode(err, http.StatusForbidden) }

func hasStatusCode(err error, code int) bool {
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	return ok && apiErr.Code == code
}

func isTransient(err error) bool {
	if apiErr, ok := errors.AsType[*googleapi.Error](err); ok {
		return retry.IsRetryableStatus(apiErr.Code)
	}
	return retry.IsNetworkError(err)
}

// callWithRetry retries call, the Do method of a generated API call, after transient errors.
func callWithRetry[T any](ctx context.Context, call func(...googleapi.CallOption) (T, error)) (T, error) {
	return retry.Do(ctx, retryTimeout, isTransient, func() (T, error) { return call() })
}

// callCompute sends a request without a body to path in the Compute API, and decodes the response into a T. Google's
// compute/v1 package is not used, because it would slow every cold build for the few fields that are needed.
func (c *Client) callCompute[T any](ctx context.Context, method, path string) (T, error) {
	result, err := c.callJSON[T](ctx, method, c.settings.ComputeRoot+path, nil)
	if err != nil {
		return result, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return result, nil
}

// callJSON sends body as JSON, unless it is nil, and decodes the response into a T. It retries after transient errors.
func (c *Client) callJSON[T any](ctx context.Context, method, url string, body any) (T, error) {
	var encodedBody []byte
	if body != nil {
		encodedBody, _ = json.Marshal(body) // Every body contains only strings and booleans.
	}
	return retry.Do(ctx, retryTimeout, isTransient, func() (result T, err error) {
		request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(encodedBody))
		if err != nil {
			return result, err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := c.httpClient.Do(request)
		if err != nil {
			return result, err
		}
		defer func() { _ = response.Body.Close() }()
		if err := googleapi.CheckResponse(response); err != nil {
			return result, err
		}
		err = json.NewDecoder(response.Body).Decode(&result)
		return result, err
	})
}
