// Command kubectl-poolshift is a kubectl plugin that checks, runs, pauses and aborts the drains of GKE node pools.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/poolshift/poolshift/internal/kube"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// plugin holds the flags that commands share.
type plugin struct {
	loadingRules *clientcmd.ClientConfigLoadingRules
	overrides    clientcmd.ConfigOverrides
	outputFormat string
}

func newRootCommand() *cobra.Command {
	p := &plugin{loadingRules: clientcmd.NewDefaultClientConfigLoadingRules()}
	root := &cobra.Command{
		Use: "kubectl-poolshift", Short: "Check, run, pause and abort the drains of GKE node pools",
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl poolshift"},
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.PersistentFlags().StringVar(&p.loadingRules.ExplicitPath, "kubeconfig", "", "The kubeconfig file to use")
	flagNames := clientcmd.RecommendedConfigOverrideFlags("")
	flagNames.ContextOverrideFlags.Namespace.LongName = "" // A drain spans all namespaces.
	clientcmd.BindOverrideFlags(&p.overrides, root.PersistentFlags(), flagNames)
	root.AddCommand(p.newCheckCommand(), p.newStatusCommand(), p.newPauseCommand(), p.newResumeCommand(),
		p.newAbortCommand(), p.newMoveCommand())
	return root
}

// commandFunc is the body of a command that needs a cluster.
type commandFunc func(ctx context.Context, api kube.API, out io.Writer, args []string) error

// withConnection returns a RunE function that connects to the cluster and then calls body.
func (p *plugin) withConnection(body commandFunc) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if p.outputFormat != "" && p.outputFormat != "json" {
			return fmt.Errorf("--output: %q is not a format; use json", p.outputFormat)
		}
		config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(p.loadingRules, &p.overrides).ClientConfig()
		if err != nil {
			return err
		}
		api, err := kube.New(config)
		if err != nil {
			return err
		}
		defer api.Close()
		// Later requests retry through an outage, so a wrong address has to fail here.
		if _, _, err := api.List(command.Context(), kube.Nodes, metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
		return body(command.Context(), api, command.OutOrStdout(), args)
	}
}

func (p *plugin) addOutputFlag(command *cobra.Command) *cobra.Command {
	command.Flags().StringVarP(&p.outputFormat, "output", "o", "", "The output format: json")
	return command
}
