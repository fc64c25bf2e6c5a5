package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// HookFunc runs before a step, also in previews. Its context is canceled when the user interrupts the run or the engine
// exits.
type HookFunc func(context.Context, Step) error

// RegisterHook registers handler under name, unless name is already registered, and returns the hook for use in
// resource options. The name of a delete hook is stored in state, so it must never change.
func RegisterHook(ctx *pulumi.Context, name string, handler HookFunc) (*pulumi.ResourceHook, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return nil, err
	}
	registerOnce, _ := conn.hookRegistrations.LoadOrStore(name, sync.OnceValue(func() error {
		return conn.backend.registerHook(name, handler)
	}))
	hook := *conn.hookTemplate
	hook.Name = name
	return &hook, registerOnce.(func() error)()
}

// parentTimeout limits how long a child hook waits for the handler of the resource's parent. A child is registered only
// after its parent's URN has resolved, which also sets the handler, so it expires only if the parent has no handler.
const parentTimeout = 30 * time.Second

type childHookKey struct{ hookName, parentURN string }

// pendingHandler passes a parent's HookFunc to a hook call, which may arrive before it is set.
type pendingHandler struct {
	// ready is closed when handler is set.
	ready   chan struct{}
	handler HookFunc
}

func (c *connection) getChildHandler(hookName, parentURN string) *pendingHandler {
	key := childHookKey{hookName, parentURN}
	pending, _ := c.childHandlers.LoadOrStore(key, &pendingHandler{ready: make(chan struct{})})
	return pending.(*pendingHandler)
}

// RegisterChildHook registers handler as a create or update hook for a child of parent. Many parents can share one
// name, each with its own handler.
func RegisterChildHook(
	ctx *pulumi.Context, name string, parent pulumi.Resource, handler HookFunc,
) ([]*pulumi.ResourceHook, error) {
	conn, err := getConnection(ctx)
	if err != nil {
		return nil, err
	}
	parent.URN().ApplyT(func(urn pulumi.URN) bool {
		pending := conn.getChildHandler(name, string(urn))
		pending.handler = handler
		close(pending.ready)
		return true
	})
	hook, err := RegisterHook(ctx, name, func(ctx context.Context, step Step) error {
		pending := conn.getChildHandler(name, step.Options.GetParent())
		select {
		case <-pending.ready:
			return pending.handler(ctx, step)
		case <-time.After(parentTimeout):
			return fmt.Errorf("hook %s has no handler for this resource's parent %q, so the step was not run; "+
				"check that no transform changes the parent", name, step.Options.GetParent())
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return []*pulumi.ResourceHook{hook}, err
}
