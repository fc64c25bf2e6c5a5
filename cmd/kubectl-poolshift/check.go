package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
)

// checkOutput is the JSON output of the check command.
type checkOutput struct {
	Pools     []string       `json:"pools"`
	Nodes     int            `json:"nodes"`
	Pods      int            `json:"pods"`
	Workloads []plan.Finding `json:"workloads"`
}

func (p *plugin) newCheckCommand() *cobra.Command {
	return p.addOutputFlag(&cobra.Command{
		Use: "check POOL", Short: "Show what draining a pool would do to each workload (read-only)", Args: cobra.ExactArgs(1),
		Example: "  kubectl poolshift check default-pool\n  kubectl poolshift check web -o json    # by Poolshift's key",
		RunE:    p.withConnection(p.runCheck),
	})
}

func (p *plugin) runCheck(ctx context.Context, api kube.API, out io.Writer, args []string) error {
	cluster, err := drain.Connect(ctx, api)
	if err != nil {
		return err
	}
	defer cluster.Close()
	pools := cluster.Cache.FindPools(args[0])
	if len(pools) == 0 {
		return fmt.Errorf("no node is in a pool %q; the pools are: %s",
			args[0], strings.Join(cluster.Cache.FindPools(""), ", "))
	}
	survey := cluster.SurveyScope(ctx, kubestate.NewPoolScope(pools...), plan.DefaultSettings, false)
	if p.outputFormat != "" {
		return printJSON(out, checkOutput{pools, survey.Nodes, survey.Pods, survey.Findings})
	}
	printLinef(out, "%s: %d nodes, %d pods to move\n", strings.Join(pools, ", "), survey.Nodes, survey.Pods)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	printLinef(table, "EFFECT\tWORKLOAD\tPODS\tCAUSE")
	for _, finding := range survey.Findings {
		printLinef(table, "%s\t%s\t%d\t%s", finding.Effect, finding.Workload, finding.Pods, finding.FormatCause())
	}
	return table.Flush()
}
