// Package retry retries transient failures with exponential backoff.
package retry

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Do calls attempt until it succeeds, isRetryable rejects its error, timeout expires or ctx is done, and returns the
// last attempt's error. A zero timeout means no limit other than ctx.
func Do[T any](
	ctx context.Context, timeout time.Duration, isRetryable func(error) bool, attempt func() (T, error),
) (T, error) {
	var lastErr error
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := attempt()
		// The error of an attempt that ctx canceled is less informative than the previous one.
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		if err != nil && !isRetryable(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithMaxElapsedTime(timeout), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second,
		Multiplier: 1.5, RandomizationFactor: 0.3,
	}))
	if err != nil {
		return result, lastErr
	}
	return result, nil
}

// pendingError is the error of a condition that is not met yet.
type pendingError struct{ waitingFor string }

func (e pendingError) Error() string { return "stopped waiting for " + e.waitingFor }

func isPending(err error) bool {
	_, ok := errors.AsType[pendingError](err)
	return ok
}

// PollUntil polls condition until it returns an error or an empty waitingFor. If ctx is done first, the error contains
// the last waitingFor.
func PollUntil(ctx context.Context, condition func() (waitingFor string, err error)) error {
	_, err := Do(ctx, 0, isPending, func() (struct{}, error) {
		waitingFor, err := condition()
		if err == nil && waitingFor != "" {
			err = pendingError{waitingFor}
		}
		return struct{}{}, err
	})
	return err
}

// IsAnyError is the isRetryable argument of Do that retries every error.
func IsAnyError(error) bool { return true }

// IsRetryableStatus reports whether a request that failed with the HTTP status code should be retried. That includes
// 401, after which the transport has discarded its cached token.
func IsRetryableStatus(code int) bool {
	isServerError := code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	return isServerError || code == http.StatusUnauthorized || code == http.StatusTooManyRequests
}

// ErrCredentials is wrapped by the error of a request that was not sent because no access token could be obtained.
var ErrCredentials = errors.New("no credentials")

// IsNetworkError reports whether err is a network failure that should be retried. Certificate and credential errors are
// not, although http.Client wraps them in a net.Error.
func IsNetworkError(err error) bool {
	if _, isCertificateError := errors.AsType[*tls.CertificateVerificationError](err); isCertificateError {
		return false
	}
	if errors.Is(err, ErrCredentials) {
		return false
	}
	_, isNetError := errors.AsType[net.Error](err)
	return isNetError || errors.Is(err, io.ErrUnexpectedEOF)
}
