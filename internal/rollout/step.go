package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/reconciler"
)

// Step is a Run at one of Pulumi's steps, with the Intent as it is by then, and that step's identity and log.
type Step struct {
	Run    *Run
	Intent Intent
	Cloud  reconciler.Cloud
	Log    reconciler.Logger
}

func (s Step) newReconciler() reconciler.Reconciler {
	return reconciler.Reconciler{
		Session: s.Run.session, Cloud: s.Cloud, Log: s.Log, Pools: s.Intent.Pools,
		Preview: s.Intent.Preview, CanEnableDNS: s.Intent.CanEnableDNS,
	}
}

func (s Step) newSimulator(cluster *drain.Cluster, gkeCluster *container.Cluster) capacity.Simulator {
	return capacity.Simulator{
		Cloud: s.Cloud, Cache: cluster.Cache, Cluster: gkeCluster, ListPlannedPools: s.Run.listPlannedPools,
	}
}

// applyDecisions applies decisions in order, or in a preview logs what they would do.
func (s Step) applyDecisions(ctx context.Context, decisions ...Decision) error {
	for _, decision := range decisions {
		if err := s.applyDecision(ctx, decision); err != nil {
			return err
		}
	}
	return nil
}

func (s Step) applyDecision(ctx context.Context, decision Decision) error {
	request := decision.Request
	switch decision.Action {
	case ActionSkip:
		if decision.Message != "" {
			s.Log.Warnf("%s", decision.Message)
		}
	case ActionReject:
		return errors.New(decision.Message)
	case ActionDrain:
		return s.drainWithApproval(ctx, request)
	case ActionTakeOver:
		if err := s.drainPool(ctx, request); err != nil || s.Intent.Preview {
			return err
		}
		s.Log.Infof("%s is drained and cordoned, with its autoscaler disabled; its owner can delete it now", request.Pool)
	case ActionDelete:
		return s.deletePool(ctx, request, decision.Message)
	case ActionTryDelete:
		if err := s.deletePool(ctx, request, decision.Message); err != nil && request.Settings.ExtraNodes != nil {
			return fmt.Errorf("drain.extraNodes allows no new pool until %s has been deleted: %w", request.Pool, err)
		} else if err != nil {
			s.Log.Warnf("%s is kept until the new pool can take its pods: %v", request.Pool, err)
		}
	case ActionRestore:
		if err := s.newReconciler().CancelDrain(ctx, request.Pool); err != nil {
			return fmt.Errorf("restoring %s after an interrupted run: %w", request.Pool, err)
		}
	}
	return nil
}

// drainWithApproval checks the approval again at the end, since a drain may take long.
func (s Step) drainWithApproval(ctx context.Context, request reconciler.DrainRequest) error {
	if err := s.Intent.checkApproval(ctx); err != nil {
		return err
	}
	if err := s.drainPool(ctx, request); err != nil || s.Intent.Preview {
		return err
	}
	return s.Intent.checkApproval(ctx)
}

func (s Step) deletePool(ctx context.Context, request reconciler.DrainRequest, description string) error {
	if s.Intent.Preview {
		s.Log.Warnf("%s, %s, will be drained and deleted", request.Pool, description)
		return nil
	}
	s.Log.Infof("deleting %s, %s", request.Pool, description)
	if err := s.drainWithApproval(ctx, request); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reconciler.OperationTimeout)
	defer cancel()
	s.Log.Statusf("%s: waiting for GKE to delete it", request.Pool)
	return s.Cloud.DeletePool(ctx, request.Pool)
}

// drainPool drains a pool, unless its settings disable that. In a preview it logs what the drain would do.
func (s Step) drainPool(ctx context.Context, request reconciler.DrainRequest) error {
	if request.BestEffort {
		// With no remaining pool no pod can move, so Kubernetes need not be reachable.
		cluster, err := s.Cloud.GetCluster(ctx)
		switch {
		case gcp.IsNotFound(err):
			return nil
		case err != nil || !hasRemainingPool(request, cluster.NodePools):
			return err
		}
	}
	if request.Settings == nil {
		var err error
		if request.Settings, err = readStoredSettings(ctx, s.newReconciler(), request.Pool); request.Settings == nil {
			return warnIfDNSPending(s.Log, err)
		}
	}
	switch isDisabled := request.Settings.Disabled; {
	case isDisabled && s.Intent.Preview:
		s.Log.Warnf("drain.enabled is false: GKE will kill the pods on %s regardless of their PodDisruptionBudgets",
			request.Pool)
		return nil
	case isDisabled && request.Successor == "":
		return nil
	case isDisabled:
		ctx, cancel := context.WithTimeout(ctx, request.Settings.Timeout.Duration)
		defer cancel()
		_, err := s.newReconciler().WaitUntilRunning(ctx, request.Successor)
		return err
	case s.Intent.Preview:
		return warnIfDNSPending(s.Log, s.previewDrain(ctx, request))
	}
	return s.newReconciler().DrainPool(ctx, request)
}

func hasRemainingPool(request reconciler.DrainRequest, pools []*container.NodePool) bool {
	return slices.ContainsFunc(pools, func(pool *container.NodePool) bool {
		_, isDrained := request.OtherDrains[pool.Name]
		return !isDrained && pool.Name != request.Pool
	})
}

// readStoredSettings reads a pool's settings from the journal. It returns nil if the pool does not exist.
func readStoredSettings(ctx context.Context, r reconciler.Reconciler, name string) (*plan.Settings, error) {
	if pool, err := r.Cloud.GetNodePool(ctx, name); pool == nil {
		return nil, err
	}
	stored, err := r.ReadJournal(ctx)
	if err != nil {
		return nil, err
	}
	return cmp.Or((*plan.Settings)(stored.GetOrCreateEntry(name).Settings), new(plan.DefaultSettings)), nil
}

// warnIfDNSPending turns reconciler.ErrDNSEndpointPending into a warning, and returns any other error.
func warnIfDNSPending(log reconciler.Logger, err error) error {
	if errors.Is(err, reconciler.ErrDNSEndpointPending) {
		log.Warnf("%v", err)
		return nil
	}
	return err
}
