package engine

import (
	"context"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// backend holds every operation that differs between the real engine (grpcBackend) and Pulumi's mocks (mockBackend).
type backend interface {
	// connect checks that the engine is supported and starts serving hooks. It is called once, before any of the
	// methods that return an error.
	connect() error
	// registerHook registers handler under name. It is called once for each name.
	registerHook(name string, handler HookFunc) error
	// stopHooks stops serving hooks and waits for the running ones to return.
	stopHooks()
	// rejectDeleteFirst makes the registration of child fail with message if its DeleteBeforeReplace option is unset.
	rejectDeleteFirst(child childKey, message string) error

	// invoke calls a provider function.
	invoke(ctx context.Context, request *pulumirpc.ResourceInvokeRequest) (map[string]any, error)
	// getResource returns a resource that this run has registered.
	getResource(urn resource.URN) (registeredResource, error)
	// readStackResources returns the type and outputs of each resource in the state of stack, by URN.
	readStackResources(stack string) (map[string]any, error)
	// readConfig returns the stack's config.
	readConfig() map[string]string

	// isMock reports whether hooks are never called and outputs that are not modeled resolve to empty strings.
	isMock() bool
}

// registeredResource is the engine's description of a resource that this run has registered.
type registeredResource struct {
	// providerReference has the form <URN>::<ID>. It is empty for a component.
	providerReference string
	outputs           map[string]any
}

// newBackend is the only place in this package that distinguishes mocks from the real engine.
func newBackend(ctx *pulumi.Context) backend {
	if ctx.RunningWithMocks() {
		return mockBackend{ctx: ctx}
	}
	return newGRPCBackend(ctx)
}

// connection is a run's connected backend and the hooks that have been registered with it.
type connection struct {
	backend backend
	// hookTemplate is a no-op hook registered through the SDK, which accepts only its own hooks in resource options.
	// A copy of it with another name binds one of the backend's hooks to a resource.
	hookTemplate *pulumi.ResourceHook

	hookRegistrations sync.Map // hook name -> func() error that registers the hook once
	childHandlers     sync.Map // childHookKey -> *pendingHandler
}

// getConnection returns the run's connection, and connects on first use.
func getConnection(ctx *pulumi.Context) (*connection, error) {
	return GetSingleton(ctx, func() (*connection, error) {
		conn := &connection{backend: getRun(ctx).backend}
		if err := conn.backend.connect(); err != nil {
			return nil, err
		}
		doNothing := func(*pulumi.ResourceHookArgs) error { return nil }
		var err error
		if conn.hookTemplate, err = ctx.RegisterResourceHook("poolshift:binding", doNothing, nil); err != nil {
			return nil, err
		}
		waitForHookRegistration(ctx, conn.hookTemplate)
		return conn, nil
	})
}
