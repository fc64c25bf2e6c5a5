package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/reconciler"
	"github.com/poolshift/poolshift/internal/rollout"
)

func (p *plugin) newPauseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pause", Short: "Pause every drain, and keep later runs from starting one", Args: cobra.NoArgs,
		RunE: p.withConnection(withSuccessMessage(reconciler.PauseDrains, "drains paused")),
	}
}

func (p *plugin) newResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End a pause, and allow an aborted drain to be retried", Args: cobra.NoArgs,
		RunE: p.withConnection(withSuccessMessage(reconciler.ResumeDrains, "drains resumed")),
	}
}

func withSuccessMessage(action func(context.Context, kube.API) error, message string) commandFunc {
	return func(ctx context.Context, api kube.API, out io.Writer, _ []string) error {
		err := action(ctx, api)
		if err == nil {
			printLinef(out, "%s", message)
		}
		return err
	}
}

func (p *plugin) newAbortCommand() *cobra.Command {
	return &cobra.Command{
		Use: "abort", Short: "Roll back every unfinished drain in the cluster", Args: cobra.NoArgs,
		Long: "Roll back every unfinished drain in the cluster. If no run is working on a drain, this command rolls it " +
			"back itself, and needs Google credentials.",
		RunE: p.withConnection(runAbort),
	}
}

func runAbort(ctx context.Context, api kube.API, out io.Writer, _ []string) error {
	requested, err := reconciler.ListUnfinishedDrains(ctx, api)
	if err != nil {
		return err
	} else if len(requested) == 0 {
		return errors.New("there is no unfinished drain to abort")
	}
	if err := reconciler.RequestAbort(ctx, api, consoleLogger{out}, requested); err != nil {
		return err
	}
	remaining, err := reconciler.ListUnfinishedDrains(ctx, api)
	for _, entry := range remaining {
		err = errors.Join(err, withStep(ctx, api, out, []string{entry.Pool, entry.Successor}, func(step rollout.Step) error {
			return step.RollBackAbortedDrain(ctx, entry)
		}))
	}
	if err == nil {
		printLinef(out, "drains aborted")
	}
	return err
}
