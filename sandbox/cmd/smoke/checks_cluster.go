package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// verifyFirstUpdate creates the stack, and the Kubernetes client that later checks use.
func (s *suite) verifyFirstUpdate(ctx context.Context) (err error) {
	if err := s.stack.deployConfig(ctx, initialConfig); err != nil {
		return err
	}
	var outputs struct{ Kubeconfig string }
	if err := s.stack.decodePulumiOutput(&outputs, "stack", "output", "--json", "--show-secrets"); err != nil {
		return err
	}
	if s.restConfig, err = clientcmd.RESTConfigFromKubeConfig([]byte(outputs.Kubeconfig)); err != nil {
		return err
	}
	s.client, err = kubernetes.NewForConfig(s.restConfig)
	return err
}

// endpointTimeout is how long a drain waits for one control plane endpoint.
const endpointTimeout = 10 * time.Second

// verifyDNSEndpoint fails if the first response takes longer than endpointTimeout. It keeps polling after that, because
// later checks need the endpoint.
func (s *suite) verifyDNSEndpoint(ctx context.Context) error {
	start := time.Now()
	var listErr error
	err := wait.PollUntilContextTimeout(ctx, time.Second, 10*time.Minute, true, func(ctx context.Context) (bool, error) {
		_, listErr = s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return listErr == nil, nil
	})
	if err != nil {
		return listErr
	}
	if elapsed := time.Since(start); elapsed > endpointTimeout {
		return fmt.Errorf("the first response took %s, expected at most %s", elapsed.Round(time.Second), endpointTimeout)
	}
	return verifyProtobufWatch(ctx, s.restConfig)
}

func verifyProtobufWatch(ctx context.Context, config *rest.Config) error {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	url := config.Host + "/api/v1/nodes?watch=true&timeoutSeconds=30"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", runtime.ContentTypeProtobuf)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	contentType := response.Header.Get("Content-Type")
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		return fmt.Errorf("a watch returned status %s and Content-Type %q, expected 200 and %q",
			response.Status, contentType, runtime.ContentTypeProtobuf)
	}
	// A buffering proxy would delay the first event until the watch ends, after 30 s.
	start := time.Now()
	if _, err := response.Body.Read(make([]byte, 1)); err != nil {
		return err
	}
	if elapsed := time.Since(start); elapsed > 20*time.Second {
		return fmt.Errorf("the first watch event took %s: the endpoint buffers watches", elapsed.Round(time.Second))
	}
	return nil
}

func (s *suite) verifyNoDrift(ctx context.Context) error {
	if _, err := s.stack.runPulumi(ctx, nil, "refresh", "--yes", "--skip-preview"); err != nil {
		return err
	}
	_, err := s.stack.runPulumi(ctx, nil, "preview", "--diff", "--expect-no-changes")
	return err
}

func (s *suite) verifyIPSettings(context.Context) error {
	var cluster struct {
		MasterAuthorizedNetworksConfig *struct{ GcpPublicCidrsAccessEnabled bool }
		PrivateClusterConfig           struct{ EnablePrivateNodes bool }
	}
	switch err := s.stack.decodeResourceOutputs(clusterType, &cluster); {
	case err != nil:
		return err
	case cluster.MasterAuthorizedNetworksConfig == nil:
		return errors.New("masterAuthorizedNetworksConfig is not set: the IP endpoint accepts any source address")
	case cluster.MasterAuthorizedNetworksConfig.GcpPublicCidrsAccessEnabled:
		return errors.New("gcpPublicCidrsAccessEnabled is true: the IP endpoint accepts Google Cloud's public addresses")
	case !cluster.PrivateClusterConfig.EnablePrivateNodes:
		return errors.New("enablePrivateNodes is false: new nodes would have public addresses")
	}
	return nil
}
