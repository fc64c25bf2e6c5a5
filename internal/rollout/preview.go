package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
	"github.com/poolshift/poolshift/internal/reconciler"
	"github.com/poolshift/poolshift/internal/textformat"
)

// previewDrain logs what draining a pool, or some of its nodes, will do. For a whole pool it lists unschedulable pods
// as blockers and does not fail, since pools whose inputs are not known yet may take them.
func (s Step) previewDrain(ctx context.Context, request reconciler.DrainRequest) error {
	gkeCluster, err := s.Cloud.GetCluster(ctx)
	if err != nil || capacity.FindPool(gkeCluster.NodePools, request.Pool) == nil {
		return err
	}
	r, settings := s.newReconciler(), *request.Settings
	cluster, err := r.Connect(ctx)
	if err != nil {
		return err
	}
	stored, err := journal.Read(ctx, cluster.API)
	if err != nil {
		return err
	}
	schedulingRequest, err := r.NewSchedulingRequest(ctx, cluster, gkeCluster, request, stored)
	if err != nil {
		return err
	}
	result, _, err := s.newSimulator(cluster, gkeCluster).SimulateDrain(ctx, schedulingRequest)
	if err != nil {
		return err
	} else if request.Limit != nil && len(result.Unschedulable) > 0 && !settings.Force {
		return capacity.NewUnschedulableError([]string{request.Pool}, result.Unschedulable)
	}
	survey := cluster.SurveyScope(ctx, schedulingRequest.Draining, settings, true)
	addBlocker := func(subject, cause, remedy string) {
		finding := plan.Finding{Workload: subject, Effect: plan.EffectBlocks, Cause: cause, Remedy: remedy}
		survey.Findings = append(survey.Findings, finding)
	}
	if finding, found := reconciler.FindRepeatedFailure(cluster.Cache, gkeCluster, stored, request); found {
		survey.Findings = append(survey.Findings, finding)
	}
	if err := reconciler.CheckNotPaused(ctx, cluster.API, request.Pool); err != nil {
		addBlocker(request.Pool, err.Error(), "")
	}
	for _, line := range result.Unschedulable {
		if workload, cause, _ := strings.Cut(line, ": "); !request.BestEffort {
			addBlocker(workload, cause, "raise the other pools' size or maximum, or change the workload")
		}
	}
	if request.BestEffort && len(result.Unschedulable) > 0 {
		s.Log.Warnf("these workloads are unschedulable elsewhere, so their pods will be deleted with %s:%s",
			request.Pool, textformat.FormatList(result.Unschedulable))
	}
	return logSurvey(s.Log, []string{request.Pool}, cmp.Or(request.Successor, "the remaining nodes"), survey, settings)
}

// logSurvey lists in full, and first, the findings that a reviewer has to weigh. It only counts the harmless ones.
func logSurvey(
	log reconciler.Logger, pools []string, destination string, survey plan.Survey, settings plan.Settings,
) error {
	if err := reconciler.CheckDowntimeAllowed(survey, settings); err != nil {
		return err
	}
	var warnings []string
	for _, section := range []struct {
		effect  plan.Effect
		heading string
	}{
		{plan.EffectBlocks, "in the cluster's current state, these would block the drain:"},
		{plan.EffectDowntime, "these will be down while they restart:"},
		{plan.EffectAwaited, "these have work in progress, and the drain waits for them:"},
	} {
		if lines := survey.FormatFindings(section.effect); len(lines) > 0 {
			warnings = append(warnings, section.heading+textformat.FormatList(lines))
		}
	}
	if len(warnings) > 0 {
		log.Warnf("%s", strings.Join(warnings, "\n"))
	}
	text := fmt.Sprintf("%s on %s of %s will move to %s", textformat.FormatCount(survey.Pods, "pod"),
		textformat.FormatCount(survey.Nodes, "node"), strings.Join(pools, ", "), destination)
	if count := len(survey.FormatFindings(plan.EffectSurges)); count > 0 {
		text += fmt.Sprintf("\n%s will lose no Ready pod, as each new pod starts first",
			textformat.FormatCount(count, "workload"))
	}
	if count := len(survey.FormatFindings(plan.EffectRestarts)); count > 0 {
		text += fmt.Sprintf("\n%s will keep serving with fewer pods for a while; `kubectl poolshift check %s` shows why",
			textformat.FormatCount(count, "workload"), pools[0])
	}
	log.Infof("%s", text)
	return nil
}

func describeSuccessor(planned capacity.PlannedPool, settings plan.Settings) string {
	nodes := textformat.FormatCount(planned.TargetSizes.Total(), "node")
	if settings.ExtraNodes != nil {
		return fmt.Sprintf("the new pool, which grows to %s with at most %d extra", nodes, *settings.ExtraNodes)
	}
	return "the new pool, which starts with " + nodes
}

// logSideEffects warns of what replacing predecessors by successor, p's new generation, does besides moving pods.
func logSideEffects(
	log reconciler.Logger, cluster *container.Cluster, p Pool, successor *container.NodePool, predecessors []string,
) {
	keepsAutoscaler := capacity.HasAutoscaler(successor) && p.Drain.ExtraNodes == nil
	if capacity.MayRestartControlPlane(cluster, predecessors, keepsAutoscaler) {
		log.Warnf("this disables the cluster's last autoscaler, for which GKE may restart the control plane. That of " +
			"a zonal cluster is then unavailable for some minutes, while workloads keep running and the drain waits")
	}
	if old := capacity.FindPool(cluster.NodePools, p.Stored); old != nil && len(old.Locations) < len(successor.Locations) {
		log.Warnf("the new pool covers %s, where %s covers only %s; to keep those, set zones",
			strings.Join(successor.Locations, ", "), old.Name, strings.Join(old.Locations, ", "))
	}
}
