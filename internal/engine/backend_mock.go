package engine

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// mockBackend is the backend under Pulumi's mocks. It has no state and no providers, and calls no hooks.
type mockBackend struct{ ctx *pulumi.Context }

func (mockBackend) connect() error                           { return nil }
func (mockBackend) registerHook(string, HookFunc) error      { return nil }
func (mockBackend) stopHooks()                               {}
func (mockBackend) rejectDeleteFirst(childKey, string) error { return nil }
func (mockBackend) isMock() bool                             { return true }

func (mockBackend) invoke(_ context.Context, request *pulumirpc.ResourceInvokeRequest) (map[string]any, error) {
	return nil, fmt.Errorf("cannot invoke %s: there is no engine under Pulumi mocks", request.GetTok())
}

func (mockBackend) getResource(resource.URN) (registeredResource, error) {
	return registeredResource{}, nil
}

func (mockBackend) readStackResources(string) (map[string]any, error) { return nil, nil }

func (b mockBackend) readConfig() map[string]string { return readContextConfig(b.ctx) }

// CallsHooks reports whether registered hooks are called in this run. Pulumi's mocks never call them.
func CallsHooks(ctx *pulumi.Context) bool { return !getRun(ctx).backend.isMock() }

// IsPlaceholder reports whether value, a resolved output, carries no information about the real value. Under Pulumi's
// mocks, an output that the mocks do not model resolves to the empty string.
func IsPlaceholder(ctx *pulumi.Context, value any) bool {
	return value == "" && getRun(ctx).backend.isMock()
}
