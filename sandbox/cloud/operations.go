package cloud

import (
	"fmt"
	"net/http"
	"time"

	container "google.golang.org/api/container/v1"
	"google.golang.org/grpc/codes"
)

// operation is a long-running GKE operation.
type operation struct {
	api container.Operation
	// done is closed when the operation finishes or the Cloud is closed.
	done chan struct{}
}

// operationRunner runs GKE operations in the background. Its methods require store.mu to be held.
type operationRunner struct {
	store    *store
	faults   *faultSet
	duration time.Duration
	// closed cancels the pending operations.
	closed <-chan struct{}
	byName map[string]*operation
}

func newOperationRunner(
	store *store, faults *faultSet, duration time.Duration, closed <-chan struct{},
) *operationRunner {
	return &operationRunner{
		store: store, faults: faults, duration: duration, closed: closed, byName: map[string]*operation{},
	}
}

// startOperation starts an operation that calls work, without store.mu, once o.duration has elapsed and the
// SlowOperations fault is disabled.
func (o *operationRunner) startOperation(work func() error) *container.Operation {
	op := &operation{
		api:  container.Operation{Name: fmt.Sprintf("operation-%d", o.store.allocateSerial()), Status: "RUNNING"},
		done: make(chan struct{}),
	}
	o.byName[op.api.Name] = op
	go func() {
		defer close(op.done)
		for delay := o.duration; delay > 0 || o.faults.isEnabled(SlowOperations); delay = 0 {
			select {
			case <-time.After(max(delay, 20*time.Millisecond)):
			case <-o.closed:
				return
			}
		}
		err := work()
		o.store.withLock(func() {
			op.api.Status = "DONE"
			if err != nil {
				op.api.StatusMessage = err.Error()
				op.api.Error = &container.Status{Code: int64(codes.ResourceExhausted), Message: err.Error()}
			}
		})
	}()
	return &op.api
}

// getOperation responds only when the operation is done, because the provider sleeps for 10s between polls.
func (o *operationRunner) getOperation(r *http.Request, _ *emptyBody) (any, error) {
	op := o.byName[r.PathValue("operation")]
	if op == nil {
		return nil, newNotFoundError(r.PathValue("operation"))
	}
	return deferredResponse{ready: op.done, body: &op.api}, nil
}
