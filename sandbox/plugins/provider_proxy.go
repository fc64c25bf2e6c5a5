package plugins

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"

	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const maxMessageBytes = 400 << 20

// providerProxy emulates a Pulumi provider plugin. It forwards each call to the Terraform provider that the real plugin
// wraps, through Pulumi's dynamic bridge.
type providerProxy struct {
	adapter providerAdapter
	// connectToBridge blocks until the bridge has loaded the provider.
	connectToBridge func() (*grpc.ClientConn, error)
}

func runProviderProxy(adapter providerAdapter) error {
	proxy := &providerProxy{
		adapter:         adapter,
		connectToBridge: sync.OnceValues(func() (*grpc.ClientConn, error) { return startBridge(adapter.terraformName) }),
	}
	go func() { _, _ = proxy.connectToBridge() }()
	return servePlugin(grpc.NewServer(grpc.UnknownServiceHandler(proxy.forwardCall), grpc.MaxRecvMsgSize(maxMessageBytes)))
}

// startBridge starts the dynamic bridge, and loads terraform-provider-<provider> into it.
func startBridge(provider string) (*grpc.ClientConn, error) {
	bridge := exec.Command(os.Getenv(BridgeVariable), getEngineAddress())
	bridge.Stderr = os.Stderr
	stdout, err := bridge.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := bridge.Start(); err != nil {
		return nil, err
	}
	output := bufio.NewReader(stdout)
	port, err := output.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("reading the port of the Terraform bridge for provider %s: %w", provider, err)
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	conn, err := grpc.NewClient("127.0.0.1:"+strings.TrimSpace(port),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)))
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(os.Getenv(ProvidersVariable), "terraform-provider-"+provider)
	_, err = pulumirpc.NewResourceProviderClient(conn).Parameterize(context.Background(), &pulumirpc.ParameterizeRequest{
		Parameters: &pulumirpc.ParameterizeRequest_Args{
			Args: &pulumirpc.ParameterizeRequest_ParametersArgs{Args: []string{binary}},
		},
	})
	return conn, err
}

// forwardCall handles every unary method of the ResourceProvider service.
func (p *providerProxy) forwardCall(_ any, stream grpc.ServerStream) error {
	fullName, _ := grpc.MethodFromServerStream(stream)
	service := pulumirpc.File_pulumi_provider_proto.Services().ByName("ResourceProvider")
	method := service.Methods().ByName(protoreflect.Name(path.Base(fullName)))
	// The emulated plugins predate Handshake, on which the engine has a timeout of only ten seconds.
	if method == nil || method.IsStreamingServer() || method.Name() == "Handshake" {
		return status.Error(codes.Unimplemented, fullName)
	}
	request, response := newMessage(method.Input()), newMessage(method.Output())
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	bridge, err := p.connectToBridge()
	if err != nil {
		return err
	}
	p.adapter.translateTokens(request.ProtoReflect())
	visitPropertyMaps(request, p.adapter.convertToBridge)
	if create, isCreate := request.(*pulumirpc.CreateRequest); isCreate && p.adapter.createResource != nil {
		response, err = p.adapter.createResource(stream.Context(), pulumirpc.NewResourceProviderClient(bridge), create)
	} else {
		err = bridge.Invoke(stream.Context(), fullName, request, response)
	}
	if err != nil {
		return err
	}
	visitPropertyMaps(response, p.adapter.convertFromBridge)
	switch response := response.(type) {
	case *pulumirpc.PluginInfo:
		response.Version = p.adapter.version
	case *pulumirpc.DiffResponse:
		if method.Name() == "Diff" {
			setDeleteBeforeReplace(request.(*pulumirpc.DiffRequest), response)
		}
	}
	return stream.SendMsg(response)
}

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		panic(err) // pulumirpc registers all messages of its services.
	}
	return messageType.New().Interface()
}
