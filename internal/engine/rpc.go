package engine

import (
	"net"

	"github.com/pulumi/pulumi/sdk/v3/go/common/env"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// maxMessageSize is the engine's own limit on a gRPC message.
const maxMessageSize = 400 << 20

// dialEngineService connects to the address that getEngineAddress returns for variable and field. Like the SDK, it
// sends the run's RPC token, without which an engine with PULUMI_GRPC_AUTH=require rejects every call.
func dialEngineService(ctx *pulumi.Context, variable, field string) (*grpc.ClientConn, error) {
	address, err := getEngineAddress(ctx, variable, field)
	if err != nil {
		return nil, err
	}
	options := append(rpcutil.AuthDialOptions(env.RPCToken.Value()),
		grpc.WithTransportCredentials(insecure.NewCredentials()), rpcutil.GrpcChannelOptions())
	return grpc.NewClient(address, options...)
}

// newCallbackServer returns a server for service. Like the SDK's, it checks the RPC token as PULUMI_GRPC_AUTH requires.
func newCallbackServer(service pulumirpc.CallbacksServer, options ...grpc.ServerOption) (*grpc.Server, error) {
	authOptions, err := rpcutil.AuthServerInterceptorsFromEnv()
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(append(authOptions, options...)...)
	pulumirpc.RegisterCallbacksServer(server, service)
	return server, nil
}

// serveOnLoopback serves on a free loopback port until server is stopped, and returns the address.
func serveOnLoopback(server *grpc.Server) (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), nil
}
