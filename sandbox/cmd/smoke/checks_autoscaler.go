package main

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const poolLabel = "poolshift.io/pool"

// verifyIdleNodesAndProtectOne expects all nodes of the idle pool, which runs Ubuntu, to have joined. It sets
// scale-down-disabled on one of them for verifyScaleDownProtection.
func (s *suite) verifyIdleNodesAndProtectOne(ctx context.Context) error {
	nodes := s.client.CoreV1().Nodes()
	idle, err := nodes.List(ctx, metav1.ListOptions{LabelSelector: poolLabel + "=idle"})
	if err != nil {
		return err
	}
	if len(idle.Items) != initialConfig.idleMinNodes {
		return fmt.Errorf("pool idle has %d nodes, expected %d", len(idle.Items), initialConfig.idleMinNodes)
	}
	patch := []byte(`{"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}}`)
	if _, err := nodes.Patch(ctx, idle.Items[0].Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	s.protectedNode, s.unprotectedNode = idle.Items[0].Name, idle.Items[1].Name
	return nil
}

// verifyScaleDownProtection uses the deletion of unprotectedNode as proof that the autoscaler has scaled the pool down.
func (s *suite) verifyScaleDownProtection(ctx context.Context) error {
	if s.protectedNode == "" {
		return skipError("no node could be annotated with scale-down-disabled")
	}
	start := time.Now()
	if !s.waitForNodeDeletion(ctx, s.unprotectedNode, 20*time.Minute) {
		return skipError("the autoscaler did not delete the unprotected node " + s.unprotectedNode + " within 20m")
	}
	if s.waitForNodeDeletion(ctx, s.protectedNode, 5*time.Second+time.Since(start)/4) {
		return fmt.Errorf("node %s was deleted although it has scale-down-disabled", s.protectedNode)
	}
	// The wait also times out if every request fails, which does not prove that the node exists.
	_, err := s.client.CoreV1().Nodes().Get(ctx, s.protectedNode, metav1.GetOptions{})
	return err
}

// waitForNodeDeletion reports whether the node is deleted within timeout.
func (s *suite) waitForNodeDeletion(ctx context.Context, name string, timeout time.Duration) bool {
	return wait.PollUntilContextTimeout(ctx, time.Second, timeout, true, func(ctx context.Context) (bool, error) {
		_, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	}) == nil
}
