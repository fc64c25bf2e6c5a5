package plugins

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/poolshift/poolshift/sandbox/cloud"
)

var googleAdapter = providerAdapter{
	terraformName:  "google",
	version:        "8.2.0",
	translateToken: translateGoogleToken,
	createResource: createGoogleResource,
}

var (
	gcpTokenPattern = regexp.MustCompile(`^gcp:(\w+)/\w+:(get)?(\w+)$`)
	// gcpModulePrefixes maps a pulumi-gcp module to the prefix of its types' names in the bridge.
	gcpModulePrefixes = map[string]string{
		"container":      "Container",
		"compute":        "Compute",
		"iam":            "Iam",
		"projects":       "Project",
		"serviceaccount": "ServiceAccount",
	}
)

// translateGoogleToken converts gcp:container/nodePool:NodePool to google:index/containerNodePool:ContainerNodePool.
func translateGoogleToken(token string) string {
	match := gcpTokenPattern.FindStringSubmatch(token)
	if match == nil {
		return token
	}
	module, verb, member := match[1], match[2], match[3]
	replacer := strings.NewReplacer("IAM", "Iam", "AccountAccount", "Account")
	name := verb + replacer.Replace(gcpModulePrefixes[module]+member)
	return "google:index/" + strings.ToLower(name[:1]) + name[1:] + ":" + name
}

// createGoogleResource discards the state of a failed create, as pulumi-gcp 8.2.0 does. With the fault
// keep-failed-creates, it keeps a partially created pool in the state with an init error, as 8.11.0 and later do.
func createGoogleResource(
	ctx context.Context, bridge pulumirpc.ResourceProviderClient, request *pulumirpc.CreateRequest,
) (*pulumirpc.CreateResponse, error) {
	response, createErr := bridge.Create(ctx, request)
	if createErr == nil {
		return response, nil
	}
	// Copying only the message discards the partial state in the error's details.
	failure := status.New(codes.Unknown, status.Convert(createErr).Message())
	var faults []string
	if err := cloud.CallControlAPI(os.Getenv(URLVariable), http.MethodGet, "faults", &faults); err != nil {
		return nil, err
	}
	isNodePool := strings.HasSuffix(request.GetType(), "ContainerNodePool")
	if !isNodePool || !slices.Contains(faults, cloud.KeepFailedCreates) {
		return nil, failure.Err()
	}
	getInput := func(name string) string {
		return unwrapSecret(request.GetProperties().GetFields()[name]).GetStringValue()
	}
	id := fmt.Sprintf("projects/%s/locations/%s/clusters/%s/nodePools/%s",
		getInput("project"), getInput("location"), getInput("cluster"), getInput("name"))
	pool, err := bridge.Read(ctx, &pulumirpc.ReadRequest{
		Id: id, Urn: request.GetUrn(), Name: request.GetName(), Type: request.GetType(),
	})
	if err != nil || pool.GetId() == "" {
		return nil, failure.Err()
	}
	return nil, newInitFailedError(failure, request, id, pool.GetProperties())
}
