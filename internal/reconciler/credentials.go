package reconciler

import (
	"context"
	"fmt"
	"time"
)

// undoReserve is how long before its credentials expire a drain stops, so that it can still undo its changes.
const undoReserve = 5 * time.Minute

// withCredentialDeadline returns a context that ends undoReserve before credentials expire that cannot be renewed.
func withCredentialDeadline(ctx context.Context, cloud Cloud) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	// checkExpiry returns the delay until the next check, or zero if none is needed.
	checkExpiry := func() time.Duration {
		expiry := cloud.GetExpiry(ctx)
		remaining := time.Until(expiry.At)
		switch {
		case expiry.At.IsZero():
			return 0
		case expiry.Renewed:
			return max(time.Second, remaining/2)
		case remaining > undoReserve:
			return min(time.Minute, remaining-undoReserve)
		}
		cancel(fmt.Errorf("the credentials expire at %s and cannot be renewed, so the drain has stopped while there is "+
			"time to undo it", expiry.At.UTC().Format(time.TimeOnly+" MST")))
		return 0
	}
	delay, done := checkExpiry(), make(chan struct{})
	go func() {
		defer close(done)
		for delay > 0 {
			select {
			case <-time.After(delay):
				delay = checkExpiry()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(context.Canceled); <-done }
}
