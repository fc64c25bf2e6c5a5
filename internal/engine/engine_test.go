package engine

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"sigs.k8s.io/yaml"
)

// fakeEngine simulates failures that no released engine has. The sandbox's contract tests cover the real engine.
type fakeEngine struct {
	pulumirpc.UnimplementedResourceMonitorServer
	pulumirpc.UnimplementedEngineServer
	server  *grpc.Server
	address string
	// hooks receives the callback of each registered hook.
	hooks      chan *pulumirpc.Callback
	versionErr error
}

func (*fakeEngine) GetDeploymentInfo(context.Context, *emptypb.Empty) (*pulumirpc.DeploymentInfo, error) {
	return &pulumirpc.DeploymentInfo{SupportedFeatures: []pulumirpc.ResourceMonitorFeature{
		pulumirpc.ResourceMonitorFeature_RESOURCE_MONITOR_FEATURE_STATE_MIGRATIONS,
	}}, nil
}

func (e *fakeEngine) RegisterResourceHook(
	_ context.Context, request *pulumirpc.RegisterResourceHookRequest,
) (*emptypb.Empty, error) {
	e.hooks <- request.GetCallback()
	return &emptypb.Empty{}, nil
}

func (e *fakeEngine) RequirePulumiVersion(
	context.Context, *pulumirpc.RequirePulumiVersionRequest,
) (*pulumirpc.RequirePulumiVersionResponse, error) {
	return &pulumirpc.RequirePulumiVersionResponse{}, e.versionErr
}

// startEngine returns a fake engine and the context of an inline program that is connected to it.
func startEngine(t *testing.T, versionErr error, options ...grpc.ServerOption) (*fakeEngine, *pulumi.Context) {
	t.Helper()
	engine := &fakeEngine{
		server: grpc.NewServer(options...), hooks: make(chan *pulumirpc.Callback, 8), versionErr: versionErr,
	}
	pulumirpc.RegisterResourceMonitorServer(engine.server, engine)
	pulumirpc.RegisterEngineServer(engine.server, engine)
	var err error
	engine.address, err = serveOnLoopback(engine.server)
	require.NoError(t, err)
	t.Cleanup(engine.server.Stop)
	ctx, err := pulumi.NewContext(t.Context(), pulumi.RunInfo{
		Project: "project", Stack: "stack", MonitorAddr: engine.address, EngineAddr: engine.address,
		Config: map[string]string{"a:b": "c"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, ctx.Close()) })
	return engine, ctx
}

// callNextHook calls the next hook in order of registration, and returns its error message and the RPC's error.
func (e *fakeEngine) callNextHook(
	request *pulumirpc.ResourceHookRequest, options ...grpc.DialOption,
) (hookError string, err error) {
	callback := <-e.hooks
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn, dialErr := grpc.NewClient(callback.GetTarget(), options...)
	encoded, err := proto.Marshal(request)
	if err := errors.Join(dialErr, err); err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	response, err := pulumirpc.NewCallbacksClient(conn).Invoke(context.Background(),
		&pulumirpc.CallbackInvokeRequest{Token: callback.GetToken(), Request: encoded})
	if err != nil {
		return "", err
	}
	var result pulumirpc.ResourceHookResponse
	err = proto.Unmarshal(response.GetResponse(), &result)
	return result.GetError(), err
}

func allowStep(context.Context, Step) error { return nil }

func TestRunClosesAfterHooksReturnWhenEngineExits(t *testing.T) {
	engine, ctx := startEngine(t, nil)
	events := make(chan string, 4)
	RegisterCleanup(ctx, func() { events <- "added first" })
	RegisterCleanup(ctx, func() { events <- "added last" })
	_, err := RegisterHook(ctx, "hook", func(ctx context.Context, _ Step) error {
		engine.server.Stop()
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond) // Simulates a rollback.
		events <- "hook returned"
		return nil
	})
	require.NoError(t, err)
	assert.Empty(t, events)

	_, _ = engine.callNextHook(&pulumirpc.ResourceHookRequest{NewOptions: &pulumirpc.ResourceOptions{}})
	assert.Equal(t, []string{"hook returned", "added last", "added first"}, []string{<-events, <-events, <-events})
	RegisterCleanup(ctx, func() { events <- "added after close" })
	assert.Equal(t, "added after close", <-events)
}

func TestReplacingLogDoesNotRegisterHookTwice(t *testing.T) {
	engine, ctx := startEngine(t, nil)
	_, err := RegisterHook(ctx, "hook", allowStep)
	require.NoError(t, err)

	FilterErrorLog(ctx)
	_, err = RegisterHook(ctx.WithValue(t, "value"), "hook", allowStep)
	require.NoError(t, err)
	assert.Len(t, engine.hooks, 1)
}

func TestConcurrentRunsShareNoValues(t *testing.T) {
	for expected := range 2 {
		_, ctx := startEngine(t, nil)
		actual, err := GetSingleton(ctx, func() (int, error) { return expected, nil })
		require.NoError(t, err)
		assert.Equal(t, expected, actual)
	}
}

func TestHookWithoutResourceOptionsFailsStep(t *testing.T) {
	engine, ctx := startEngine(t, nil)
	_, err := RegisterHook(ctx, "hook", allowStep)
	require.NoError(t, err)
	hookError, err := engine.callNextHook(&pulumirpc.ResourceHookRequest{})
	require.NoError(t, err)
	assert.Contains(t, hookError, "does not pass resource options to hooks")
}

func TestRPCTokenIsSentAndChecked(t *testing.T) {
	const token = "run-token"
	t.Setenv("PULUMI_RPC_TOKEN", token)
	t.Setenv("PULUMI_GRPC_AUTH", "require")
	engine, ctx := startEngine(t, nil, rpcutil.AuthServerInterceptors(token, rpcutil.AuthModeRequire)...)
	for _, name := range []string{"first", "second"} {
		_, err := RegisterHook(ctx, name, allowStep)
		require.NoError(t, err)
	}

	request := &pulumirpc.ResourceHookRequest{NewOptions: &pulumirpc.ResourceOptions{}}
	_, err := engine.callNextHook(request, rpcutil.AuthDialOptions(token)...)
	require.NoError(t, err)
	_, err = engine.callNextHook(request)
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
}

func TestUnsupportedCLIVersionIsRejected(t *testing.T) {
	_, ctx := startEngine(t, errors.New("too old"))
	_, err := RegisterHook(ctx, "hook", nil)
	assert.EqualError(t, err, "the Pulumi CLI must be "+requiredCLIVersion+" for Poolshift: too old")
}

func TestProjectFileRequiresSameCLIVersion(t *testing.T) {
	content, err := os.ReadFile("../../Pulumi.yaml")
	require.NoError(t, err)
	var project struct{ RequiredPulumiVersion string }
	require.NoError(t, yaml.Unmarshal(content, &project))
	assert.Equal(t, requiredCLIVersion, project.RequiredPulumiVersion)
}

func TestEnvironmentIsUsedOnlyIfItDescribesThisRun(t *testing.T) {
	engine, ctx := startEngine(t, nil)
	getRun(ctx) // Connect before the environment holds an invalid address.
	t.Setenv(pulumi.EnvMonitor, "from the environment")
	t.Setenv(pulumi.EnvConfig, `{"x:y": "z"}`)
	t.Setenv(pulumi.EnvProject, "project")
	for _, test := range []struct{ stack, expectedAddress, expectedKey string }{
		{"stack", "from the environment", "x:y"},
		{"another", engine.address, "a:b"},
	} {
		t.Run(test.stack, func(t *testing.T) {
			t.Setenv(pulumi.EnvStack, test.stack)
			address, err := getEngineAddress(ctx, pulumi.EnvMonitor, "MonitorAddr")
			require.NoError(t, err)
			assert.Equal(t, test.expectedAddress, address)
			assert.Equal(t, []string{test.expectedKey}, ListConfigKeys(ctx))
		})
	}
}
