package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/sandbox/bench"
	"github.com/poolshift/poolshift/sandbox/demo"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Rotate a pool under load, with and without Poolshift",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := buildCheckout(command.Context())
			if err != nil {
				return err
			}
			return demo.RunScenarios(command.Context(), command.OutOrStdout(), options)
		},
	}
}

func newBenchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "bench [NAME...]",
		Short: "Benchmark Poolshift against kubectl and OpenTofu",
		Long:  "Run the named benchmarks, or all of them: " + strings.Join(bench.ListNames(), ", ") + ".",
		RunE: func(command *cobra.Command, names []string) error {
			options, err := buildCheckout(command.Context())
			if err != nil {
				return err
			}
			return bench.RunBenchmarks(command.Context(), command.OutOrStdout(), options, names)
		},
	}
}

// buildCheckout builds the checkout's Pulumi program and kubectl plugin, and returns the options that run them.
func buildCheckout(ctx context.Context) (options testenv.Options, err error) {
	if options.Project, options.Tools, err = installTools(ctx); err != nil {
		return options, err
	}
	if options.Binary, err = testenv.BuildProgram(ctx, options.Project); err != nil {
		return options, err
	}
	options.Plugin, err = testenv.BuildPlugin(ctx, options.Project)
	return options, err
}
