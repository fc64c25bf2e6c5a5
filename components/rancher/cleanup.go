package rancher

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/retry"
)

const agentNamespace = "cattle-system"

// waitForCleanup delays a new registration until the cleanup of an earlier one has finished. When Rancher deletes a
// registration, it starts a Job in the cluster that sleeps for a minute and then deletes any installed agent.
func (c *Cluster) waitForCleanup(ctx context.Context, step engine.Step) error {
	ctx, cancel := context.WithTimeout(ctx, c.spec.Timeout)
	defer cancel()
	config, err := c.getRESTConfig(ctx)
	// Hosted mode does not require the control plane to be reachable from here.
	if err != nil && c.spec.Mode == Hosted {
		step.Warnf("cannot check for Rancher's cleanup job: %v; if the cluster was removed from Rancher in the "+
			"last few minutes, that job may delete the new agent", err)
		return nil
	} else if err != nil {
		return err
	}
	api, err := kube.New(config)
	if err != nil {
		return err
	}
	defer api.Close()
	var lastStatus string
	return retry.PollUntil(ctx, func() (string, error) {
		waitingFor, err := findPendingCleanup(ctx, api)
		if waitingFor != lastStatus && waitingFor != "" {
			step.Statusf("waiting for %s", waitingFor)
		}
		lastStatus = waitingFor
		return waitingFor, err
	})
}

// findPendingCleanup describes the unfinished cleanup step, or returns "". It checks the Job before the namespace,
// because the Job deletes the namespace before it deletes itself.
func findPendingCleanup(ctx context.Context, api kube.API) (waitingFor string, err error) {
	err = kube.VisitAll(ctx, api, kube.Jobs, "cattle.io/creator=norman", func(job *batchv1.Job) {
		isCleanupJob := job.Namespace == metav1.NamespaceDefault && strings.HasPrefix(job.Name, "cattle-cleanup")
		if isCleanupJob && !isJobFinished(job) {
			waitingFor = "Rancher's cleanup job " + job.Namespace + "/" + job.Name + " to finish"
		}
	})
	if err != nil || waitingFor != "" {
		return waitingFor, err
	}
	namespace, err := kube.RetryTransient(ctx, func() (kube.Object, error) {
		return api.Get(ctx, kube.Ref{Resource: kube.Namespaces, Name: agentNamespace})
	})
	isActive := err == nil && namespace.GetDeletionTimestamp() == nil
	if isActive || apierrors.IsNotFound(err) {
		return "", nil
	}
	return "the namespace " + agentNamespace + " to be deleted", err
}

func isJobFinished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		isTerminal := condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed
		return isTerminal && condition.Status == corev1.ConditionTrue
	})
}
