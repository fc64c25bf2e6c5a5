package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/sandbox/load"
)

const pauseImage = "registry.k8s.io/pause:3.10"

// verifyRotation also sets proxyProbeErr.
func (s *suite) verifyRotation(ctx context.Context) error {
	setImage := func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Image = pauseImage }
	apps := []load.App{
		{Name: "web", Replicas: 8, MaxUnavailable: "1", Edit: setImage},
		{Name: "single", Replicas: 1, Edit: setImage},
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	observer, err := load.StartObserver(ctx, s.client, apps...)
	if err != nil {
		return err
	}
	stopProbe := s.startProxyProbe(ctx)
	err = s.stack.deployConfig(ctx, rotatedConfig)
	s.proxyProbeErr = stopProbe()
	if err != nil {
		return err
	}
	record := observer.Record()
	for _, app := range apps {
		if minReady := record.MinReady(app.Name); minReady < app.Replicas {
			return fmt.Errorf("only %d of %d pods of Deployment %s remained Ready", minReady, app.Replicas, app.Name)
		}
		if scheduled := record.Scheduled[app.Name]; scheduled < app.Replicas {
			return fmt.Errorf("only %d of %d pods of Deployment %s were replaced", scheduled, app.Replicas, app.Name)
		}
	}
	return nil
}

// startProxyProbe sends requests through the control plane to protectedNode, which is not rotated, until stop is
// called. The control plane uses the same network path for webhooks. stop returns an error if any request failed.
func (s *suite) startProxyProbe(ctx context.Context) (stop func() error) {
	sendRequest := func() error {
		request := s.client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", s.protectedNode, "proxy/healthz")
		return request.Timeout(10 * time.Second).MaxRetries(0).Do(ctx).Error()
	}
	if err := sendRequest(); err != nil {
		return func() error { return skipError("the request failed before the rotation started: " + err.Error()) }
	}
	probeCtx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	var failures []error
	group.Go(func() {
		wait.UntilWithContext(probeCtx, func(context.Context) {
			if err := sendRequest(); err != nil {
				failures = append(failures, err)
			}
		}, 500*time.Millisecond)
	})
	return func() error {
		cancel()
		group.Wait()
		if len(failures) > 0 {
			return fmt.Errorf("%d requests to node %s failed; first error: %w", len(failures), s.protectedNode, failures[0])
		}
		return nil
	}
}

func (s *suite) verifyVMRebuild(ctx context.Context) error {
	for _, token := range []string{"first", "second"} {
		if err := s.stack.deployConfig(ctx, stackConfig{poolToken: rotatedConfig.poolToken, vmToken: token}); err != nil {
			return err
		}
	}
	var vm struct {
		Metadata map[string]string
		BootDisk struct{ InitializeParams struct{ Type string } }
	}
	if err := s.stack.decodeResourceOutputs(instanceType, &vm); err != nil {
		return err
	}
	diskType, osLogin := vm.BootDisk.InitializeParams.Type, vm.Metadata["enable-oslogin"]
	if diskType != "hyperdisk-balanced" || osLogin != "TRUE" {
		return fmt.Errorf(`the boot disk type is %q and enable-oslogin is %q, expected "hyperdisk-balanced" and "TRUE"`,
			diskType, osLogin)
	}
	return nil
}
