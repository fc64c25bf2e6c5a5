package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/rollout"
)

// moveOptions holds the flags of the move command.
type moveOptions struct {
	from, to, maxSurge string
	settings           plan.Settings
}

func (p *plugin) newMoveCommand() *cobra.Command {
	o := &moveOptions{settings: plan.Settings{StartTimeout: &metav1.Duration{}, Soak: &metav1.Duration{}}}
	command := &cobra.Command{
		Use: "move --from POOL --to POOL", Short: "Drain one pool onto another, and delete neither", Args: cobra.NoArgs,
		Long: "Drain one pool onto another, and leave it empty and cordoned, with its autoscaler disabled. This needs " +
			"Google credentials: GOOGLE_OAUTH_ACCESS_TOKEN, or else the application default credentials.",
		RunE: p.withConnection(o.runMove),
	}
	flags, settings := command.Flags(), &o.settings
	flags.StringVar(&o.from, "from", "", "The pool to drain")
	flags.StringVar(&o.to, "to", "", "The pool that replaces it")
	flags.StringVar(&o.maxSurge, "overlap", "",
		"Extra pods of one workload at a time, such as 2 or 100%; its own maxSurge if unset")
	flags.DurationVar(&settings.Timeout.Duration, "timeout", plan.DefaultSettings.Timeout.Duration,
		"How long the pods may take to move")
	flags.DurationVar(&settings.StartTimeout.Duration, "start-timeout", plan.DefaultStartTimeout,
		"How long a new pod may take to be Ready")
	flags.DurationVar(&settings.Soak.Duration, "soak", plan.DefaultSoak, "How long the moved pods are watched")
	flags.BoolVar(&settings.Force, "force", false,
		"Also move pods that have work in progress, have no controller or are unschedulable elsewhere")
	flags.BoolVar(&settings.RefuseDowntime, "refuse-downtime", false, "Do not start if any workload would be down")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("from"), command.MarkFlagRequired("to")))
	return command
}

func (o *moveOptions) runMove(ctx context.Context, api kube.API, out io.Writer, _ []string) error {
	switch settings := &o.settings; {
	case settings.Timeout.Duration < time.Second:
		return fmt.Errorf("--timeout must be at least 1s, got %s", settings.Timeout.Duration)
	case settings.StartTimeout.Duration < time.Second:
		return fmt.Errorf("--start-timeout must be at least 1s, got %s", settings.StartTimeout.Duration)
	case settings.Soak.Duration < 0:
		return fmt.Errorf("--soak must be at least 0s, got %s", settings.Soak.Duration)
	case o.maxSurge != "" && !plan.MaxSurgePattern.MatchString(o.maxSurge):
		return fmt.Errorf("--overlap: %q is not %s", o.maxSurge, plan.MaxSurgeFormat)
	case o.maxSurge != "":
		settings.MaxSurge = new(intstr.Parse(strings.ReplaceAll(o.maxSurge, " ", "")))
	}
	return withStep(ctx, api, out, []string{o.from, o.to}, func(step rollout.Step) error {
		return step.MovePods(ctx, o.from, o.to, o.settings)
	})
}

// withStep calls action with a step for the GKE cluster behind api, which it finds from a node of one of pools.
func withStep(ctx context.Context, api kube.API, out io.Writer, pools []string, action func(rollout.Step) error) error {
	for _, pool := range pools {
		node, err := kubestate.FetchAnyNode(ctx, api, pool)
		if err != nil {
			return err
		} else if node == nil {
			continue
		}
		vm := strings.Split(strings.TrimPrefix(node.Spec.ProviderID, "gce://"), "/")
		if len(vm) != 3 {
			return fmt.Errorf("node %s is not a Compute Engine VM: its providerID is %q", node.Name, node.Spec.ProviderID)
		}
		client, err := gcp.SignIn(ctx)
		if err != nil {
			return err
		}
		cluster, err := client.FindClusterOfNode(ctx, vm[0], vm[1], pool, vm[2])
		if err != nil {
			return err
		}
		run := rollout.NewRun("kubectl/" + rand.Text()[:8])
		defer run.Close()
		cloud := rollout.GoogleCloud{GKEClient: cluster, API: api}
		return action(rollout.Step{Run: run, Cloud: cloud, Log: consoleLogger{out}})
	}
	return fmt.Errorf("no node is in a pool %q", pools[0])
}
