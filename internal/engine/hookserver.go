package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// hookServer receives the engine's hook calls and dispatches them to handlers.
type hookServer struct {
	pulumirpc.UnimplementedCallbacksServer
	backend *grpcBackend
	server  *grpc.Server
	// address is set by startServing.
	address  string
	handlers sync.Map // callback token -> HookFunc
}

func newHookServer(backend *grpcBackend) (*hookServer, error) {
	s := &hookServer{backend: backend}
	var err error
	if s.server, err = newCallbackServer(s, grpc.WaitForHandlers(true)); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *hookServer) startServing() (err error) {
	s.address, err = serveOnLoopback(s.server)
	return err
}

// addHandler returns the callback through which the engine calls handler.
func (s *hookServer) addHandler(handler HookFunc) *pulumirpc.Callback {
	token := rand.Text()
	s.handlers.Store(token, handler)
	return &pulumirpc.Callback{Target: s.address, Token: token}
}

// Invoke implements pulumirpc.CallbacksServer.
func (s *hookServer) Invoke(
	ctx context.Context, call *pulumirpc.CallbackInvokeRequest,
) (*pulumirpc.CallbackInvokeResponse, error) {
	handler, ok := s.handlers.Load(call.GetToken())
	if !ok {
		return nil, fmt.Errorf("no hook is registered for callback token %q", call.GetToken())
	}
	var request pulumirpc.ResourceHookRequest
	if err := proto.Unmarshal(call.GetRequest(), &request); err != nil {
		return nil, err
	}
	var result pulumirpc.ResourceHookResponse
	if err := s.callHandler(ctx, handler.(HookFunc), newStep(s.backend, &request)); err != nil {
		result.Error = err.Error()
	}
	response, err := proto.Marshal(&result)
	return &pulumirpc.CallbackInvokeResponse{Response: response}, err
}

func (s *hookServer) callHandler(ctx context.Context, handler HookFunc, step Step) error {
	// Without its options, a retained or protected resource would be treated as one that is about to be deleted.
	if step.Options == nil {
		return errors.New("this Pulumi CLI does not pass resource options to hooks, so the step was not run; " +
			"use an earlier CLI, or upgrade Poolshift")
	}
	// The language host forwards Ctrl-C as a signal. In an inline program, signals belong to the host process.
	if hasOwnProcess(s.backend.ctx) {
		interruptible, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		ctx = interruptible
	}
	return handler(ctx, step)
}
