// Package controlplane finds a reachable endpoint of a GKE cluster's control plane.
package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"time"

	container "google.golang.org/api/container/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/textformat"
)

// probeTimeout is how long one endpoint may take to respond. An address behind a firewall never does.
const probeTimeout = 10 * time.Second

// FindEndpoint returns the config for the first of cluster's endpoints that responds. authorize adds credentials.
func FindEndpoint(
	ctx context.Context, cluster *container.Cluster, authorize func(http.RoundTripper) http.RoundTripper,
) (*rest.Config, error) {
	hosts := []string{cluster.Endpoint}
	if host, isEnabled := gcp.GetDNSEndpoint(cluster); isEnabled {
		hosts = []string{host, cluster.Endpoint}
	}
	if private := cluster.PrivateClusterConfig; private != nil {
		hosts = append(hosts, private.PrivateEndpoint)
	}
	transport, err := newTransport(cluster)
	if err != nil {
		return nil, err
	}

	failure := &unreachableError{cluster: cluster.Name}
	for _, host := range slices.Compact(slices.DeleteFunc(hosts, func(host string) bool { return host == "" })) {
		config := &rest.Config{Host: "https://" + host, Transport: transport, WrapTransport: authorize}
		err := probeEndpoint(ctx, config)
		if err == nil {
			return config, nil
		}
		failure.causes = append(failure.causes, fmt.Errorf("%s: %w", host, err))
	}
	return nil, failure
}

func probeEndpoint(ctx context.Context, config *rest.Config) error {
	api, err := kube.New(config)
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return kube.CheckListAccess(ctx, api, kube.Nodes)
}

// newTransport trusts the cluster's CA, which signs for the IP endpoints, and the public CAs, for the DNS endpoint.
func newTransport(cluster *container.Cluster) (http.RoundTripper, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	masterAuth := cmp.Or(cluster.MasterAuth, &container.MasterAuth{})
	authority, err := base64.StdEncoding.DecodeString(masterAuth.ClusterCaCertificate)
	if err != nil {
		return nil, fmt.Errorf("decoding the CA certificate of %s: %w", cluster.Name, err)
	}
	roots.AppendCertsFromPEM(authority)
	return utilnet.SetOldTransportDefaults(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, MaxIdleConnsPerHost: 32,
	}), nil
}

// unreachableError holds each endpoint's error.
type unreachableError struct {
	cluster string
	causes  []error
}

func (e *unreachableError) Unwrap() []error { return e.causes }

func (e *unreachableError) Error() string {
	remedy := "Enable the IAM-checked DNS endpoint (cluster.dnsEndpoint: true, or for a cluster that " +
		"Poolshift does not own `gcloud container clusters update --enable-dns-access`), add this machine's address " +
		"to the authorized networks, or run from inside the VPC"
	lines := make([]string, len(e.causes))
	for i, cause := range e.causes {
		lines[i] = cause.Error()
		if apierrors.IsForbidden(cause) || apierrors.IsUnauthorized(cause) {
			remedy = "The Google provider's identity needs a valid token and roles/container.developer"
		}
	}
	return fmt.Sprintf("cannot reach the control plane of %s:%s\n%s", e.cluster, textformat.FormatList(lines), remedy)
}
