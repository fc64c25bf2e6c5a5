package engine

import (
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/promise"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// This file reads what the Pulumi SDK does not export. Each function has a fallback or an error for an SDK whose
// private fields have changed.

// getRunKey returns a comparable value that identifies the run of ctx: the pointer to the SDK's private state, which
// the copies made by Context.WithValue share. They also share ctx.Log, but that is only the fallback, because a program
// may replace it.
func getRunKey(ctx *pulumi.Context) any {
	if state := findPrivateField(ctx, "state"); state.Kind() == reflect.Pointer {
		return state.UnsafePointer()
	}
	return ctx.Log
}

// hasOwnProcess reports whether a language host started this process for the run of ctx, in which case the SDK's
// environment variables describe that run. An inline program has none, or inherits those of another stack's run.
func hasOwnProcess(ctx *pulumi.Context) bool {
	return os.Getenv(pulumi.EnvMonitor) != "" &&
		os.Getenv(pulumi.EnvProject) == ctx.Project() && os.Getenv(pulumi.EnvStack) == ctx.Stack()
}

// getEngineAddress returns the address of an engine service: from the environment variable if the program has its own
// process, and otherwise from the named field of pulumi.RunInfo.
func getEngineAddress(ctx *pulumi.Context, variable, field string) (string, error) {
	if hasOwnProcess(ctx) {
		return os.Getenv(variable), nil
	}
	address, ok := readRunInfoField[string](ctx, field)
	if !ok {
		return "", errors.New("cannot connect to the engine from an inline program with this version of the Pulumi " +
			"SDK; upgrade Poolshift, or run the program from a project directory")
	}
	return address, nil
}

// ListConfigKeys returns the stack's config keys, sorted. It is empty for an inline program if the SDK's private fields
// have changed.
func ListConfigKeys(ctx *pulumi.Context) []string {
	return slices.Sorted(maps.Keys(getRun(ctx).backend.readConfig()))
}

func readContextConfig(ctx *pulumi.Context) map[string]string {
	config, _ := readRunInfoField[map[string]string](ctx, "Config")
	return config
}

// waitForHookRegistration waits for the goroutine in which the SDK registers hook. The SDK waits for it only when a
// resource uses the hook, so in a program that ends before then it would race with Context.Close.
func waitForHookRegistration(ctx *pulumi.Context, hook *pulumi.ResourceHook) {
	if registration, ok := readPrivateField[*promise.Promise[struct{}]](hook, "registered"); ok {
		_, _ = registration.Result(ctx.Context()) // The SDK reports the error for each resource that uses the hook.
	}
}

// readRunInfoField reads a field of the private pulumi.RunInfo of ctx.
func readRunInfoField[T any](ctx *pulumi.Context, name string) (value T, ok bool) {
	return readPrivateField[T](ctx, "state", "info", name)
}

// readPrivateField reads the field at path from the pointer root. ok is false if there is no such field of type T.
func readPrivateField[T any](root any, path ...string) (value T, ok bool) {
	field := findPrivateField(root, path...)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return value, false
	}
	return *(*T)(field.Addr().UnsafePointer()), true
}

// findPrivateField follows path, a list of field names, from root. It returns the zero Value if a field does not exist
// or a pointer on the path is nil.
func findPrivateField(root any, path ...string) reflect.Value {
	value := reflect.ValueOf(root)
	for _, name := range path {
		value = reflect.Indirect(value)
		if value.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		value = value.FieldByName(name)
	}
	return value
}
