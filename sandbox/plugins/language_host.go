package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/constant"
	pulumiplugin "github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/poolshift/poolshift/sandbox/toolchain"
)

// languageHost replaces Pulumi's Go language host if that is not installed. It builds and runs the program.
type languageHost struct {
	pulumirpc.UnimplementedLanguageRuntimeServer
	engineAddress string
	// cancelCtx is canceled at the first Ctrl-C.
	cancelCtx context.Context
	cancel    context.CancelFunc
}

func runLanguageHost() error {
	server := grpc.NewServer()
	host := &languageHost{engineAddress: getEngineAddress()}
	host.cancelCtx, host.cancel = context.WithCancel(context.Background())
	pulumirpc.RegisterLanguageRuntimeServer(server, host)
	return servePlugin(server)
}

func (*languageHost) GetPluginInfo(context.Context, *emptypb.Empty) (*pulumirpc.PluginInfo, error) {
	return &pulumirpc.PluginInfo{}, nil
}

// GetRequiredPackages finds the providers among the program's modules. Like Pulumi's language host, it logs an error
// and continues.
func (*languageHost) GetRequiredPackages(
	ctx context.Context, request *pulumirpc.GetRequiredPackagesRequest,
) (*pulumirpc.GetRequiredPackagesResponse, error) {
	moduleDirs, err := toolchain.ResolveRequiredModules(ctx, request.GetInfo().GetProgramDirectory())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	var response pulumirpc.GetRequiredPackagesResponse
	for _, dir := range moduleDirs {
		files, _ := filepath.Glob(filepath.Join(dir, "go", "*", "pulumi-plugin.json"))
		for _, file := range files {
			if provider, err := pulumiplugin.LoadPulumiPluginJSON(file); err == nil && provider.Resource {
				_, version, _ := strings.Cut(filepath.Base(dir), "@")
				response.Packages = append(response.Packages,
					&pulumirpc.PackageDependency{Kind: "resource", Name: provider.Name, Version: version})
			}
		}
	}
	return &response, nil
}

func (*languageHost) RuntimeOptionsPrompts(
	context.Context, *pulumirpc.RuntimeOptionsRequest,
) (*pulumirpc.RuntimeOptionsResponse, error) {
	return &pulumirpc.RuntimeOptionsResponse{}, nil
}

// InstallDependencies is a no-op, because `go build` resolves the dependencies.
func (*languageHost) InstallDependencies(
	*pulumirpc.InstallDependenciesRequest, grpc.ServerStreamingServer[pulumirpc.InstallDependenciesResponse],
) error {
	return nil
}

// Cancel interrupts the program and kills it five seconds later, as Pulumi's language host does.
func (h *languageHost) Cancel(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	h.cancel()
	return &emptypb.Empty{}, nil
}

// Run builds the program, unless the runtime option binary is set, and runs it.
func (h *languageHost) Run(ctx context.Context, request *pulumirpc.RunRequest) (*pulumirpc.RunResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.cancelCtx, cancel)()
	dir, options := request.GetInfo().GetProgramDirectory(), request.GetInfo().GetOptions().AsMap()
	binary, prebuilt := options["binary"].(string)
	if !prebuilt {
		var hasBuildTarget bool
		if binary, hasBuildTarget = options["buildTarget"].(string); !hasBuildTarget {
			binary = filepath.Join(os.TempDir(), fmt.Sprintf("program-%d", os.Getpid()))
			defer func() { _ = os.Remove(binary) }()
		}
		if err := toolchain.BuildPackage(ctx, dir, ".", binary); err != nil {
			return &pulumirpc.RunResponse{Error: fmt.Sprint("building the program: ", err)}, nil
		}
	}
	if !filepath.IsAbs(binary) {
		binary = filepath.Join(dir, binary)
	}

	program := exec.CommandContext(ctx, binary)
	program.Dir, program.Stdout, program.Stderr = dir, os.Stdout, os.Stderr
	program.Cancel, program.WaitDelay = func() error { return program.Process.Signal(os.Interrupt) }, 5*time.Second
	program.Env = h.buildProgramEnv(request)
	err := program.Run()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case exited && exit.ExitCode() == constant.ExitStatusLoggedError:
		return &pulumirpc.RunResponse{Bail: true}, nil
	case err != nil:
		return &pulumirpc.RunResponse{Error: "program failed: " + err.Error()}, nil
	}
	return &pulumirpc.RunResponse{}, nil
}

func (h *languageHost) buildProgramEnv(request *pulumirpc.RunRequest) []string {
	config, _ := json.Marshal(request.GetConfig())
	secretKeys, _ := json.Marshal(request.GetConfigSecretKeys())
	return append(os.Environ(),
		"PULUMI_ORGANIZATION="+request.GetOrganization(),
		"PULUMI_PROJECT="+request.GetProject(),
		"PULUMI_STACK="+request.GetStack(),
		"PULUMI_ROOT_DIRECTORY="+request.GetInfo().GetRootDirectory(),
		"PULUMI_CONFIG="+string(config),
		"PULUMI_CONFIG_SECRET_KEYS="+string(secretKeys),
		"PULUMI_DRY_RUN="+strconv.FormatBool(request.GetDryRun()),
		"PULUMI_PARALLEL="+strconv.Itoa(int(request.GetParallel())),
		"PULUMI_MONITOR="+request.GetMonitorAddress(),
		"PULUMI_ENGINE="+h.engineAddress)
}
