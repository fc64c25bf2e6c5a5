package main

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/reconciler"
)

// statusOutput is the JSON output of the status command.
type statusOutput struct {
	// Run is the one that is moving pods now.
	Run      string `json:"run,omitempty"`
	PausedAt string `json:"pausedAt,omitempty"`
	// Unfinished says that a drain has begun, and that its pool still exists.
	Unfinished bool `json:"unfinished"`
	// Drains has the newest first.
	Drains []journal.Summary `json:"handovers"`
}

func readStatus(ctx context.Context, api kube.API) (status statusOutput, err error) {
	stored, err := journal.Read(ctx, api)
	if err != nil {
		return status, err
	}
	controls, err := journal.ReadControls(ctx, api)
	if err != nil {
		return status, err
	}
	unfinished, err := reconciler.ListUnfinishedDrains(ctx, api)
	if err != nil {
		return status, err
	}
	status = statusOutput{PausedAt: controls.PausedAt, Unfinished: len(unfinished) > 0}
	drains := append([]journal.Summary{}, stored.History...)
	for _, pool := range slices.Sorted(maps.Keys(stored.Entries)) {
		entry := stored.Entries[pool]
		drains = append(drains, entry.Summary)
		status.Unfinished = status.Unfinished || entry.Outcome == journal.OutcomeRolledBack
	}
	status.Drains = slices.DeleteFunc(drains, func(summary journal.Summary) bool { return summary.StartedAt.IsZero() })
	slices.Reverse(status.Drains)
	slices.SortStableFunc(status.Drains, func(a, b journal.Summary) int { return b.StartedAt.Compare(a.StartedAt) })
	status.Run, err = journal.GetLeaseHolder(ctx, api)
	return status, err
}

func (p *plugin) newStatusCommand() *cobra.Command {
	return p.addOutputFlag(&cobra.Command{
		Use: "status", Short: "Show the drain in progress, and the last ones", Args: cobra.NoArgs,
		RunE: p.withConnection(p.runStatus),
	})
}

func (p *plugin) runStatus(ctx context.Context, api kube.API, out io.Writer, _ []string) error {
	status, err := readStatus(ctx, api)
	switch {
	case err != nil:
		return err
	case p.outputFormat != "":
		return printJSON(out, status)
	case status.Run != "":
		printLinef(out, "The run %s is draining a pool.", status.Run)
	case status.Unfinished:
		printLinef(out, "A drain is unfinished, and no run is working on it.")
	case len(status.Drains) == 0:
		printLinef(out, "No pool of this cluster has been drained.")
	}
	if status.PausedAt != "" {
		printLinef(out, "Drains have been paused since %s.", status.PausedAt)
	}
	for _, summary := range status.Drains {
		printLinef(out, "%s  %s", summary.StartedAt.Local().Format("2006-01-02 15:04"), summary)
	}
	return nil
}
