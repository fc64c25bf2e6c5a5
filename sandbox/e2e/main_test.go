// Package e2e runs Poolshift on the real engine and the real providers, against the sandbox.
package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/sandbox/plugins"
	"github.com/poolshift/poolshift/sandbox/testenv"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

// baseOptions holds the paths of the tools, the program and the plugin.
var baseOptions testenv.Options

// programVariable is the environment variable that selects one of testPrograms when Pulumi runs this binary.
const programVariable = "E2E_PROGRAM"

// testPrograms are the Pulumi programs that this binary can run.
var testPrograms = map[string]func(){
	"":                   func() { pulumi.Run(registerRawResources) },
	"prior":              newScriptedProgram(runPriorStateProgram),
	"hook":               newScriptedProgram(runHookProgram),
	"outputs":            newScriptedProgram(runOutputsProgram),
	"version":            newScriptedProgram(runVersionProgram),
	"rotation state":     newScriptedProgram(runRotationStateProgram),
	"failing input":      func() { pulumi.Run(runFailingInputProgram) },
	"without migrations": runWithoutMigrations,
}

func TestMain(m *testing.M) {
	plugins.RunIfInvokedAsPlugin()
	if os.Getenv(pulumi.EnvMonitor) != "" {
		testPrograms[os.Getenv(programVariable)]()
		return
	}
	// The tests mostly wait on other processes, so more of them than there are cores can run in parallel.
	if err := flag.Set("test.parallel", "10"); err != nil {
		log.Fatal(err)
	}
	// Most processes that the tests start are short-lived Go programs, which need little garbage collection.
	if err := os.Setenv("GOGC", "400"); err != nil {
		log.Fatal(err)
	}
	root, err := filepath.Abs("../..")
	if err != nil {
		log.Fatal(err)
	}
	baseOptions = testenv.Options{Project: root, Stack: "test", NoSoak: true}
	if baseOptions.Tools, err = toolchain.EnsureInstalled(context.Background(), root, os.Stderr); err != nil {
		log.Fatal(err)
	}
	if baseOptions.Plugin, err = testenv.BuildPlugin(context.Background(), root); err != nil {
		log.Fatal(err)
	}
	if baseOptions.Binary, err = testenv.BuildProgram(context.Background(), root); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// rawResource is a provider resource that is registered without Poolshift.
type rawResource struct {
	Type, Name    string
	Inputs        map[string]any
	IgnoreChanges []string
}

const rawResourcesFile = "resources.json"

// registerRawResources is a Pulumi program that registers the resources in rawResourcesFile unchanged.
func registerRawResources(ctx *pulumi.Context) error {
	text, err := os.ReadFile(rawResourcesFile)
	if err != nil {
		return err
	}
	var resources []rawResource
	if err := json.Unmarshal(text, &resources); err != nil {
		return err
	}
	for _, r := range resources {
		err := ctx.RegisterResource(r.Type, r.Name, pulumi.ToMap(r.Inputs), &pulumi.CustomResourceState{},
			pulumi.IgnoreChanges(r.IgnoreChanges))
		if err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	return nil
}
