package e2e

import (
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

const (
	wrappedProgramVariable = "E2E_WRAPPED_PROGRAM"
	// oldBackendVariable makes the proxy report that state migrations are unsupported, as the engine does on a backend
	// with an old journal.
	oldBackendVariable = "E2E_OLD_BACKEND"
)

// runWithoutMigrations runs the program in wrappedProgramVariable behind a proxy that drops its state migrations. This
// simulates an engine that no longer calls them.
func runWithoutMigrations() {
	monitor, err := grpc.NewClient(os.Getenv(pulumi.EnvMonitor), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	proxy := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		// An Empty preserves unknown fields, so it can carry any message.
		var request, response any = &emptypb.Empty{}, &emptypb.Empty{}
		registration := &pulumirpc.RegisterResourceRequest{}
		if strings.HasSuffix(method, "/RegisterResource") {
			request = registration
		}
		info := &pulumirpc.DeploymentInfo{}
		if strings.HasSuffix(method, "/GetDeploymentInfo") && os.Getenv(oldBackendVariable) != "" {
			response = info
		}
		if err := stream.RecvMsg(request); err != nil {
			return err
		}
		registration.StateMigrations = nil
		if err := monitor.Invoke(stream.Context(), method, request, response); err != nil {
			return err
		}
		info.SupportedFeatures = slices.DeleteFunc(info.SupportedFeatures, isStateMigrationsFeature)
		return stream.SendMsg(response)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = proxy.Serve(listener) }()
	program := exec.Command(os.Getenv(wrappedProgramVariable))
	program.Env = append(os.Environ(), pulumi.EnvMonitor+"="+listener.Addr().String())
	program.Stdout, program.Stderr = os.Stdout, os.Stderr
	if err := program.Run(); err != nil {
		os.Exit(program.ProcessState.ExitCode())
	}
}

func isStateMigrationsFeature(feature pulumirpc.ResourceMonitorFeature) bool {
	return feature == pulumirpc.ResourceMonitorFeature_RESOURCE_MONITOR_FEATURE_STATE_MIGRATIONS
}

func TestUnavailablePriorStateFailsUpdate(t *testing.T) {
	t.Parallel()
	const pool = "web: {machineType: e2-standard-2, drain: {enabled: false}}"
	formatVMWithDisk := func(size string) string {
		return formatVMsEntry(formatVM("machineType: e2-standard-2, dataDisks: {data: {sizeGb: " + size + "}}"))
	}
	for _, test := range []struct{ name, before, after string }{
		{"pool", testenv.FormatAttachedStackFile(zone, pool), testenv.FormatAttachedStackFile(zone, pool)},
		// Only the state shows that this edit would replace the disk with an empty one.
		{"VM", testenv.FormatStackFile(formatVMWithDisk("20")), testenv.FormatStackFile(formatVMWithDisk("10"))},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := startStack(t, test.before, withoutKubernetes, withTestProgram)
			s.shell.setEnv(programVariable, "without migrations")
			s.shell.setEnv(wrappedProgramVariable, baseOptions.Binary)
			s.pulumi.runUp()
			s.cloud.discardWrites()
			before := s.pulumi.listStoredResources()

			s.setConfig(test.after)
			for _, args := range [][]string{previewArgs, upArgs, slices.Concat(upArgs, []string{"--continue-on-error"})} {
				s.pulumi.requireError(args, "Pulumi has state for this resource but did not pass it to Poolshift")
			}
			s.shell.setEnv(oldBackendVariable, "1")
			s.pulumi.requireUpError("backend has turned off state migrations", "PULUMI_DISABLE_JOURNALING")
			assert.Empty(t, s.cloud.takeWrites())
			assert.ElementsMatch(t, before, s.pulumi.listStoredResources())
		})
	}
}
