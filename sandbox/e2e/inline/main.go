// Command inline is a long-lived host of an inline Automation API program. It runs one update for each argument, which
// is a pool's rotation token, or empty for no pool. It fails if an update leaks goroutines, sockets or memory.
package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
	"weak"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/rotation"
)

func main() {
	baselineGoroutines := runtime.NumGoroutine()
	for _, token := range os.Args[1:] {
		run, err := runUpdate(token)
		if err != nil {
			log.Fatal(err)
		}
		// This is shorter than the time after which Go drops an idle HTTP connection by itself.
		deadline := time.Now().Add(time.Minute)
		for leaks := describeLeaks(run, baselineGoroutines); leaks != ""; leaks = describeLeaks(run, baselineGoroutines) {
			if time.Now().After(deadline) {
				_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
				log.Fatalf("the update to %q leaked %s", token, leaks)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func runUpdate(token string) (run weak.Pointer[pulumi.Context], err error) {
	stack, err := auto.UpsertStackInlineSource(context.Background(), "test", "inline", func(ctx *pulumi.Context) error {
		run = weak.Make(ctx)
		return registerPool(ctx, token)
	})
	if err != nil {
		return run, err
	}
	_, err = stack.Up(context.Background(), optup.ProgressStreams(os.Stdout))
	return run, err
}

// registerPool gives the provider settings that are not in the environment, so that each hook has to look them up.
func registerPool(ctx *pulumi.Context, token string) error {
	provider, err := gcp.NewProvider(ctx, "explicit", &gcp.ProviderArgs{
		Project: pulumi.String("sandbox-project"), ContainerCustomEndpoint: pulumi.String(os.Getenv("INLINE_ENDPOINT")),
	})
	if err != nil {
		return err
	}
	if token == "" {
		return gke.RegisterHooks(ctx)
	}
	_, err = gke.NewNodePool(ctx, "web", &gke.NodePoolArgs{
		Cluster:        gke.ClusterRef{Name: pulumi.String("shared"), Location: pulumi.String("europe-west1-b")},
		MachineType:    pulumi.String("e2-standard-2"),
		ServiceAccount: pulumi.String("nodes@sandbox-project.iam.gserviceaccount.com"),
		Rotation:       rotation.Policy{Token: pulumi.String(token)},
		Drain:          gke.Drain{Soak: new(time.Duration)},
	}, pulumi.Providers(provider))
	return err
}

// describeLeaks describes what the process still holds of a run, or returns an empty string. A signal handler counts as
// a leak, because it starts a permanent goroutine.
func describeLeaks(run weak.Pointer[pulumi.Context], baselineGoroutines int) string {
	runtime.GC()
	// Requests to Google use Go's default transport, whose idle connections belong to the process, not to a run.
	http.DefaultClient.CloseIdleConnections()
	socketCount := 0
	files, err := os.ReadDir("/dev/fd")
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range files {
		if info, err := os.Stat("/dev/fd/" + file.Name()); err == nil && info.Mode().Type() == fs.ModeSocket {
			socketCount++
		}
	}
	goroutines, inMemory := runtime.NumGoroutine()-baselineGoroutines, run.Value() != nil
	if goroutines <= 0 && socketCount == 0 && !inMemory {
		return ""
	}
	return fmt.Sprintf("%d goroutines and %d sockets; its context is in memory: %t", goroutines, socketCount, inMemory)
}
