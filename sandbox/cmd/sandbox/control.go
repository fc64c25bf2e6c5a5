package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/plugins"
)

// newControlCommands returns the commands that call the control API of the simulated cloud.
func newControlCommands() []*cobra.Command {
	return []*cobra.Command{
		newListCommand("pools", "List the node pools"),
		newListCommand("events", "List the writes that the simulated cloud has accepted"),
		newPostCommand("resize POOL N", "Set POOL to N nodes per zone"),
		newPostCommand("quota METRIC LIMIT", "Set the limit of a regional quota, such as CPUS"),
		newPostCommand("reserve ZONE NAME N", "Create a reservation for N VMs"),
		newPostCommand("stockout ZONE", "Make node creation fail in ZONE"),
		newPostCommand("withhold ZONE TYPE", "Make a machine type or an accelerator type unavailable in ZONE"),
		newFaultCommand(),
		newTokenCommand(),
	}
}

// newListCommand returns a command that prints the response to GET <name>.
func newListCommand(name, description string) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: description,
		Args:  requireArgCount(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			var response json.RawMessage
			if err := callControlAPI(http.MethodGet, name, &response); err != nil {
				return err
			}
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(response)
		},
	}
}

// newPostCommand returns a command that sends POST <name>/<argument>/... usage is the name, followed by one word for
// each required argument.
func newPostCommand(usage, description string) *cobra.Command {
	argCount := len(strings.Fields(usage)) - 1
	return &cobra.Command{
		Use:   usage,
		Short: description,
		Args:  requireArgCount(argCount, argCount),
		RunE: func(command *cobra.Command, args []string) error {
			return callControlAPI(http.MethodPost, formatPath(command.Name(), args), new(any))
		},
	}
}

func newFaultCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fault NAME on|off [WORKLOAD]",
		Short: "Enable or disable a fault",
		Long:  "Enable or disable a fault. `on WORKLOAD` limits a pods-* fault to one workload.\n\n" + formatFaultList(),
		Args:  requireArgCount(2, 3),
		RunE: func(_ *cobra.Command, args []string) error {
			query := url.Values{"workload": args[2:]}
			return callControlAPI(http.MethodPost, formatPath("faults", args[:2])+"?"+query.Encode(), new(any))
		},
	}
}

func newTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token LIFETIME",
		Short: "Print an access token that expires after LIFETIME, such as 10m",
		Args:  requireArgCount(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			var token string
			if err := callControlAPI(http.MethodPost, formatPath("tokens", args), &token); err != nil {
				return err
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), token)
			return err
		},
	}
}

// requireArgCount is cobra.RangeArgs with the command's usage in the error.
func requireArgCount(minCount, maxCount int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < minCount || len(args) > maxCount {
			return fmt.Errorf("wrong number of arguments (%d); usage: sandbox %s", len(args), command.Use)
		}
		return nil
	}
}

func formatFaultList() string {
	lines := []string{"Faults:"}
	for _, name := range slices.Sorted(maps.Keys(cloud.FaultDescriptions)) {
		lines = append(lines, fmt.Sprintf("  %-21s %s", name, cloud.FaultDescriptions[name]))
	}
	return strings.Join(lines, "\n")
}

// formatPath appends the escaped segments to prefix.
func formatPath(prefix string, segments []string) string {
	parts := []string{prefix}
	for _, segment := range segments {
		parts = append(parts, url.PathEscape(segment))
	}
	return strings.Join(parts, "/")
}

// callControlAPI sends a request to the enclosing sandbox, and decodes the response into result.
func callControlAPI(method, path string, result any) error {
	address := os.Getenv(plugins.URLVariable)
	if address == "" {
		return fmt.Errorf("%s is not set: this command works only inside `sandbox exec`", plugins.URLVariable)
	}
	return cloud.CallControlAPI(address, method, path, result)
}
