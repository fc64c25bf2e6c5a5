// Package plugins implements the plugins that Pulumi and kubectl start in the sandbox. All are symlinks to one
// executable, which selects a plugin by the name under which it was started.
package plugins

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/proc"
)

// The environment variables that give the plugins the sandbox's URL, the path of the Terraform bridge, and the
// directory of the Terraform providers.
const (
	URLVariable       = "SANDBOX_URL"
	BridgeVariable    = "SANDBOX_BRIDGE"
	ProvidersVariable = "SANDBOX_PROVIDERS"
)

// The plugins' executable names.
const (
	LanguageHost  = "pulumi-language-go"
	GooglePlugin  = "pulumi-resource-gcp"
	RancherPlugin = "pulumi-resource-rancher2"
	RandomPlugin  = "pulumi-resource-random"
	AuthPlugin    = "gke-gcloud-auth-plugin"
)

var entryPoints = map[string]func() error{
	LanguageHost:  runLanguageHost,
	GooglePlugin:  func() error { return runProviderProxy(googleAdapter) },
	RancherPlugin: runRancherProvider,
	RandomPlugin:  func() error { return runProviderProxy(randomAdapter) },
	AuthPlugin:    printExecCredential,
}

// RunIfInvokedAsPlugin runs a plugin and exits the process, if the executable was started under that plugin's
// name. Otherwise it returns.
func RunIfInvokedAsPlugin() {
	runPlugin, ok := entryPoints[filepath.Base(os.Args[0])]
	if !ok {
		return
	}
	if err := runPlugin(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func printExecCredential() error {
	const format = `{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":%q}}`
	_, err := fmt.Printf(format, cloud.AdminToken)
	return err
}

// servePlugin implements Pulumi's plugin protocol: it listens on a free port, prints the port, and serves on it.
func servePlugin(server *grpc.Server) error {
	proc.ExitWithParent()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	return server.Serve(listener)
}

// getEngineAddress returns the address of the Pulumi engine, which is a plugin's last argument.
func getEngineAddress() string { return os.Args[len(os.Args)-1] }
