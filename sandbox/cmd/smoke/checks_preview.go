package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// blockerPhrase is part of the warning in which a preview lists the workloads that block a drain.
const blockerPhrase = "would block"

// verifyNoDrainBlockers previews a rotation and expects no blockerPhrase. As a positive control it then previews with a
// pod that blocks the drain, so that the check fails if the warning is reworded.
func (s *suite) verifyNoDrainBlockers(ctx context.Context) error {
	if err := s.stack.writeConfig(rotatedConfig); err != nil {
		return err
	}
	output, err := s.stack.runPulumi(ctx, nil, "preview")
	if err != nil {
		return err
	}
	if strings.Contains(output, blockerPhrase) {
		return errors.New("the preview above lists workloads that block the drain")
	}
	if output, err = s.previewWithBlockingPod(ctx); err != nil {
		return fmt.Errorf("positive control: %w", err)
	}
	// This is the positive control of countWarnings too.
	if !strings.Contains(output, blockerPhrase) || countWarnings(output) == 0 {
		return fmt.Errorf("positive control: the preview has no warning with %q although pod %s blocks the drain; "+
			"if the warning was reworded, update blockerPhrase", blockerPhrase, blockingPodName)
	}
	return nil
}

const blockingPodName = "positive-control"

// previewWithBlockingPod returns the output of a preview during which the web pool runs a pod that has no controller.
// It waits for the pod's deletion, because the pod would block the rotation of a later check.
func (s *suite) previewWithBlockingPod(ctx context.Context) (output string, err error) {
	fmt.Printf("\nPositive control: the next preview must list pod %s as a blocker.\n", blockingPodName)
	pods := s.client.CoreV1().Pods(metav1.NamespaceDefault)
	waitForPod := func(state string, isInState func(*corev1.Pod, error) bool) error {
		err := wait.PollUntilContextTimeout(ctx, time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
			return isInState(pods.Get(ctx, blockingPodName, metav1.GetOptions{})), nil
		})
		if err != nil {
			return fmt.Errorf("waiting for pod %s to be %s: %w", blockingPodName, state, err)
		}
		return nil
	}
	_, err = pods.Create(ctx, &corev1.Pod{
		Name: blockingPodName,
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{poolLabel: "web"},
			Containers:   []corev1.Container{{Name: "pause", Image: pauseImage}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	defer func() {
		err = errors.Join(err, pods.Delete(ctx, blockingPodName, metav1.DeleteOptions{}),
			waitForPod("deleted", func(_ *corev1.Pod, err error) bool { return apierrors.IsNotFound(err) }))
	}()
	err = waitForPod("Ready", func(pod *corev1.Pod, err error) bool { return err == nil && isReady(pod) })
	if err != nil {
		return "", err
	}
	return s.stack.runPulumi(ctx, nil, "preview")
}

func isReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// verifyUserProjectOverride does not depend on the wording of any warning. A preview that cannot read a capacity limit
// logs a warning and succeeds. So this verifies that the limits are readable without the override, and that the
// override adds no warning.
func (s *suite) verifyUserProjectOverride(ctx context.Context) error {
	if err := s.verifyCapacityLimitsReadable(ctx); err != nil {
		return err
	}
	baseline, err := s.stack.runPulumi(ctx, nil, "preview")
	if err != nil {
		return err
	}
	output, err := s.stack.runPulumi(ctx, []string{"USER_PROJECT_OVERRIDE=true"}, "preview")
	if err != nil {
		return err
	}
	if expected, actual := countWarnings(baseline), countWarnings(output); actual > expected {
		return fmt.Errorf("the preview above has %d warnings with USER_PROJECT_OVERRIDE=true, and %d without it",
			actual, expected)
	}
	return nil
}

// verifyCapacityLimitsReadable reads the limits that a preview of this stack reads: the quotas and the subnet size.
func (s *suite) verifyCapacityLimitsReadable(ctx context.Context) error {
	api, err := s.stack.newGKEClient(ctx)
	if err != nil {
		return err
	}
	region, _, _ := strings.CutLast(s.stack.zone, "-")
	if _, err := api.GetAvailableQuotas(ctx, region); err != nil {
		return fmt.Errorf("reading the quotas of region %s: %w", region, err)
	}
	cluster, err := api.GetCluster(ctx)
	if err != nil {
		return err
	}
	if cluster.NetworkConfig == nil {
		return fmt.Errorf("cannot find the subnet: cluster %s has no networkConfig", cluster.Name)
	}
	if _, err := api.CountSubnetAddresses(ctx, cluster.NetworkConfig.Subnetwork); err != nil {
		return fmt.Errorf("reading subnet %q: %w", cluster.NetworkConfig.Subnetwork, err)
	}
	return nil
}

// countWarnings counts the warnings in the diagnostics section of Pulumi's output.
func countWarnings(output string) int {
	_, diagnostics, _ := strings.Cut(output, "Diagnostics:")
	return strings.Count(diagnostics, "warning: ")
}
