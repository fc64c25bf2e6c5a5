package main

import (
	"context"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// check tests one assumption. verify returns nil if the assumption is true.
type check struct {
	assumption string
	verify     func(context.Context) error
}

// skipError is the reason why a check has no result. It does not fail the run.
type skipError string

func (e skipError) Error() string { return string(e) }

// newSkippedCheck returns a check that is always skipped with reason.
func newSkippedCheck(assumption string, reason skipError) check {
	return check{assumption, func(context.Context) error { return reason }}
}

// suite holds the state that checks pass to later checks.
type suite struct {
	stack      *stack
	restConfig *rest.Config
	client     kubernetes.Interface
	// protectedNode and unprotectedNode are the nodes of the idle pool. Only protectedNode has scale-down-disabled.
	protectedNode, unprotectedNode string
	// proxyProbeErr is the result of the requests that the control plane proxied to a node during the rotation.
	proxyProbeErr error
}

func newSuite(s *stack) *suite {
	return &suite{stack: s, proxyProbeErr: skipError("the rotation did not start")}
}

var (
	initialConfig = stackConfig{poolToken: "first", idleMinNodes: 2}
	// rotatedConfig rotates the web pool, and lets the idle pool scale down to zero.
	rotatedConfig = stackConfig{poolToken: "second"}
)

// listChecks returns the checks in the order in which they must run.
func (s *suite) listChecks() []check {
	return []check{
		{"The first update succeeds immediately after it enables the APIs", s.verifyFirstUpdate},
		{
			"The DNS endpoint responds within 10 s of the update that enables it, and serves protobuf watches",
			s.verifyDNSEndpoint,
		},
		{"A refresh finds no difference", s.verifyNoDrift},
		{"Enabling the DNS endpoint leaves the IP endpoint restricted and the nodes private", s.verifyIPSettings},
		{"Ubuntu nodes join with secure boot enabled", s.verifyIdleNodesAndProtectOne},
		{"GKE's system pods and their PodDisruptionBudgets do not block a drain", s.verifyNoDrainBlockers},
		{"A rotation's checks work under userProjectOverride with no billingProject", s.verifyUserProjectOverride},
		{"A rotation under load loses no Ready pod", s.verifyRotation},
		{
			"The control plane can connect to nodes throughout the rotation, as it does for webhooks",
			func(context.Context) error { return s.proxyProbeErr },
		},
		{"The autoscaler does not delete a node that has scale-down-disabled", s.verifyScaleDownProtection},
		{"An N4 VM gets a Hyperdisk and OS Login, and a rebuild detects the end of its startup script", s.verifyVMRebuild},
		newSkippedCheck("controlPlaneRange works in a Shared VPC", "it requires a host project"),
		newSkippedCheck("Windows pools, and GPU pools on Ubuntu, work with secure boot",
			"it requires licences and GPU quota"),
	}
}
