package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/poolshift/poolshift/internal/retry"
)

// requiredCLIVersion is the range of Pulumi CLI versions that the contract tests cover. Pulumi.yaml must state the same
// range, which TestProjectFileRequiresSameCLIVersion checks.
const requiredCLIVersion = ">=3.277.0"

const stateReadTimeout = 30 * time.Second

// grpcBackend connects to the engine separately from the SDK, for two reasons. The SDK's hooks do not receive the
// resource's options, so they cannot distinguish a retained pool from a deleted one. And the SDK rejects provider calls
// once the program has returned, which is when delete hooks run.
type grpcBackend struct {
	ctx *pulumi.Context
	// rpcContext is never canceled, unlike an inline program's context, which ends when its function returns.
	rpcContext context.Context

	monitor pulumirpc.ResourceMonitorClient
	hooks   *hookServer
	// setupErr is set if monitor or hooks could not be created. connect returns it.
	setupErr error
	// engine is set by connect.
	engine pulumirpc.EngineClient
}

func newGRPCBackend(ctx *pulumi.Context) *grpcBackend {
	b := &grpcBackend{ctx: ctx, rpcContext: context.WithoutCancel(ctx.Context())}
	if b.hooks, b.setupErr = newHookServer(b); b.setupErr != nil {
		return b
	}
	var monitorConn *grpc.ClientConn
	if monitorConn, b.setupErr = dialEngineService(ctx, pulumi.EnvMonitor, "MonitorAddr"); b.setupErr != nil {
		return b
	}
	b.monitor = pulumirpc.NewResourceMonitorClient(monitorConn)
	go closeRunOnDisconnect(ctx, monitorConn)
	return b
}

// closeRunOnDisconnect closes the run when the resource monitor stops listening, which happens after the last step.
// An inline program gets no other signal that the run has ended.
func closeRunOnDisconnect(ctx *pulumi.Context, monitorConn *grpc.ClientConn) {
	for state := monitorConn.GetState(); state != connectivity.TransientFailure; state = monitorConn.GetState() {
		monitorConn.Connect()
		monitorConn.WaitForStateChange(context.Background(), state)
	}
	CloseRun(ctx)
	_ = monitorConn.Close()
}

func (b *grpcBackend) connect() error {
	if err := b.ctx.RequirePulumiVersion(requiredCLIVersion); err != nil {
		return fmt.Errorf("the Pulumi CLI must be %s for Poolshift: %w", requiredCLIVersion, err)
	}
	if b.setupErr != nil {
		return b.setupErr
	}
	if err := b.requireStateMigrations(); err != nil {
		return err
	}
	engineConn, err := dialEngineService(b.ctx, pulumi.EnvEngine, "EngineAddr")
	if err != nil {
		return err
	}
	RegisterCleanup(b.ctx, func() { _ = engineConn.Close() })
	b.engine = pulumirpc.NewEngineClient(engineConn)
	if err := b.hooks.startServing(); err != nil {
		return err
	}

	// The first invoke makes the engine load its built-in provider, even if it fails as this one does. If that invoke
	// came from a delete hook it would deadlock, because by then the engine registers no more resources.
	_, _ = b.getResource("")
	return nil
}

// requireStateMigrations replaces the SDK's error, which would blame a CLI version that has just been accepted.
func (b *grpcBackend) requireStateMigrations() error {
	deployment, err := b.monitor.GetDeploymentInfo(b.rpcContext, &emptypb.Empty{})
	if err != nil {
		return err
	}
	const feature = pulumirpc.ResourceMonitorFeature_RESOURCE_MONITOR_FEATURE_STATE_MIGRATIONS
	if !slices.Contains(deployment.GetSupportedFeatures(), feature) {
		return errors.New("this stack's backend has turned off state migrations, which Poolshift needs to read the " +
			"previous state; upgrade the backend if it is an older self-hosted Pulumi Cloud, or set " +
			"PULUMI_DISABLE_JOURNALING=true")
	}
	return nil
}

func (b *grpcBackend) registerHook(name string, handler HookFunc) error {
	_, err := b.monitor.RegisterResourceHook(b.rpcContext, &pulumirpc.RegisterResourceHookRequest{
		Name: name, OnDryRun: true, Callback: b.hooks.addHandler(handler),
	})
	return err
}

func (b *grpcBackend) stopHooks() {
	if b.hooks != nil {
		b.hooks.server.Stop()
	}
}

func (b *grpcBackend) rejectDeleteFirst(child childKey, message string) error {
	transform, err := GetSingleton(b.ctx, b.registerCreateFirstTransform)
	if err != nil {
		return err
	}
	transform.rejections.Store(child, message)
	return nil
}

func (b *grpcBackend) registerCreateFirstTransform() (*createFirstTransform, error) {
	transform := &createFirstTransform{}
	server, err := newCallbackServer(transform, grpc.MaxRecvMsgSize(maxMessageSize))
	if err != nil {
		return nil, err
	}
	address, err := serveOnLoopback(server)
	if err != nil {
		return nil, err
	}
	RegisterCleanup(b.ctx, server.Stop)
	// The engine runs a resource's own transforms, then its parents', then the stack's in order of registration.
	callback := &pulumirpc.Callback{Target: address, AcceptsByteString: true}
	_, err = b.monitor.RegisterStackTransform(b.rpcContext, callback)
	return transform, err
}

func (b *grpcBackend) invoke(ctx context.Context, request *pulumirpc.ResourceInvokeRequest) (map[string]any, error) {
	response, err := b.monitor.Invoke(ctx, request)
	if err != nil {
		return nil, err
	}
	if failures := response.GetFailures(); len(failures) > 0 {
		return nil, fmt.Errorf("%s: %s", request.GetTok(), failures[0].GetReason())
	}
	return unmarshalProperties(response.GetReturn()), nil
}

// invokeBuiltin calls a function of the engine's built-in provider that takes one string argument.
func (b *grpcBackend) invokeBuiltin(function, argument, value string) (map[string]any, error) {
	return b.invoke(b.rpcContext, &pulumirpc.ResourceInvokeRequest{
		Tok:  "pulumi:pulumi:" + function,
		Args: &structpb.Struct{Fields: map[string]*structpb.Value{argument: structpb.NewStringValue(value)}},
	})
}

func (b *grpcBackend) getResource(urn resource.URN) (registeredResource, error) {
	response, err := b.invokeBuiltin("getResource", "urn", string(urn))
	var registered registeredResource
	registered.providerReference, _ = response["provider"].(string)
	registered.outputs, _ = response["state"].(map[string]any)
	return registered, err
}

func (b *grpcBackend) readStackResources(stack string) (map[string]any, error) {
	// A read from a file backend fails while this run is writing the state.
	response, err := retry.Do(b.rpcContext, stateReadTimeout, retry.IsAnyError, func() (map[string]any, error) {
		return b.invokeBuiltin("readStackResourceOutputs", "stackName", stack)
	})
	resources, _ := response["outputs"].(map[string]any)
	return resources, err
}

func (b *grpcBackend) readConfig() map[string]string {
	if !hasOwnProcess(b.ctx) {
		return readContextConfig(b.ctx)
	}
	var config map[string]string
	_ = json.Unmarshal([]byte(os.Getenv(pulumi.EnvConfig)), &config) // The SDK ignores this error too.
	return config
}

func (*grpcBackend) isMock() bool { return false }
