package engine

import (
	"reflect"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// run is one preview, update, refresh or destroy. It outlives the program function, because deletes happen after that
// function has returned.
type run struct {
	backend    backend
	singletons sync.Map // reflect.Type -> the function that returns the run's value of that type

	mu       sync.Mutex
	cleanups []func()
	closed   bool
}

// activeRuns maps getRunKey's result to a function that returns the *run. A process that hosts inline Automation API
// programs may have several runs at once.
var activeRuns sync.Map

// getRun returns the run that ctx belongs to, and creates it on first use.
func getRun(ctx *pulumi.Context) *run {
	getOnce, _ := activeRuns.LoadOrStore(getRunKey(ctx), sync.OnceValue(func() *run {
		return &run{backend: newBackend(ctx)}
	}))
	return getOnce.(func() *run)()
}

// GetSingleton returns the run's single value of type T, and calls create on first use.
func GetSingleton[T any](ctx *pulumi.Context, create func() (T, error)) (T, error) {
	getOnce, _ := getRun(ctx).singletons.LoadOrStore(reflect.TypeFor[T](), sync.OnceValues(create))
	return getOnce.(func() (T, error))()
}

// RegisterCleanup registers cleanup to be called when the run has ended, successfully or not, and every hook has
// returned. Cleanups are called in reverse order of registration. The engine has exited by then, and a program in its
// own process may exit first: use cleanup to release memory, goroutines and connections, never for a required write.
func RegisterCleanup(ctx *pulumi.Context, cleanup func()) {
	r := getRun(ctx)
	r.mu.Lock()
	closed := r.closed
	if !closed {
		r.cleanups = append(r.cleanups, cleanup)
	}
	r.mu.Unlock()
	if closed {
		cleanup()
	}
}

// CloseRun ends the run and releases its resources. Call it only under mocks; a real run closes when the engine exits.
func CloseRun(ctx *pulumi.Context) {
	r := getRun(ctx)
	r.backend.stopHooks()
	r.mu.Lock()
	cleanups := r.cleanups
	r.cleanups, r.closed = nil, true
	r.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	activeRuns.Delete(getRunKey(ctx))
}
