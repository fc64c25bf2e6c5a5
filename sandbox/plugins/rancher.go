package plugins

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	pulumiplugin "github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/sandbox/rancher"
)

// runRancherProvider emulates the plugin version in the name of its directory. It appends that version to the API
// token, from which the simulated Rancher reads it.
func runRancherProvider() error {
	_, version, _ := strings.Cut(filepath.Base(filepath.Dir(os.Args[0])), "-v")
	token := os.Getenv("RANCHER_TOKEN_KEY") + rancher.PluginSeparator + version
	if err := os.Setenv("RANCHER_TOKEN_KEY", token); err != nil {
		return err
	}
	return runProviderProxy(providerAdapter{
		terraformName:   "rancher2",
		version:         version,
		translateToken:  func(token string) string { return token },
		singularOutputs: []string{"clusterRegistrationToken"},
		createResource:  createRancherResource,
	})
}

// createRancherResource fails if the cluster is not active within the request's timeout, which the bridge does not
// forward. Like the real plugin, it then keeps the cluster in the state with an init error.
func createRancherResource(
	ctx context.Context, bridge pulumirpc.ResourceProviderClient, request *pulumirpc.CreateRequest,
) (*pulumirpc.CreateResponse, error) {
	createCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	timedOutID := make(chan string, 1)
	if timeout := time.Duration(request.GetTimeout()) * time.Second; timeout > 0 {
		go func() {
			_ = wait.PollUntilContextCancel(createCtx, timeout, false, func(ctx context.Context) (bool, error) {
				if id := findInactiveCluster(ctx); id != "" {
					timedOutID <- id
					cancel()
				}
				return false, nil
			})
		}()
	}
	response, err := bridge.Create(createCtx, request)
	if err == nil || len(timedOutID) == 0 {
		return response, err
	}
	// The partial state is the previewed state, with the cluster ID and without unknown values.
	id, preview := <-timedOutID, proto.CloneOf(request)
	preview.Preview = true
	if response, err = bridge.Create(ctx, preview); err != nil {
		return nil, err
	}
	state := response.GetProperties()
	removeUnknownValues(structpb.NewStructValue(state))
	state.Fields["clusterId"] = structpb.NewStringValue(id)
	failure := status.New(codes.Unknown, "timeout while waiting for state to become 'active'")
	return nil, newInitFailedError(failure, request, id, state)
}

func removeUnknownValues(value *structpb.Value) {
	for _, item := range value.GetListValue().GetValues() {
		removeUnknownValues(item)
	}
	maps.DeleteFunc(value.GetStructValue().GetFields(), func(_ string, field *structpb.Value) bool {
		removeUnknownValues(field)
		return unwrapSecret(field).GetStringValue() == pulumiplugin.UnknownStringValue
	})
}

// findInactiveCluster returns the ID of Rancher's first cluster, or "" if that is active or the request fails.
func findInactiveCluster(ctx context.Context) string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(os.Getenv("RANCHER_CA_CERTS")))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Getenv("RANCHER_URL")+"/v3/clusters", nil)
	if err != nil {
		return ""
	}
	request.Header.Set("Authorization", "Bearer "+rancher.APIToken)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	var page struct{ Data []struct{ ID, State string } }
	if json.NewDecoder(response.Body).Decode(&page) != nil || len(page.Data) == 0 || page.Data[0].State == "active" {
		return ""
	}
	return page.Data[0].ID
}
