package stacks

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/projects"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
)

const (
	// enableAPIHook is stored in state.
	enableAPIHook    = "poolshift:stack:apis"
	enableAPITimeout = 10 * time.Minute

	resourceManagerAPI = "cloudresourcemanager"
	apiDomain          = ".googleapis.com"
)

// listRequiredAPIs returns the Google APIs that a normalized config needs, without apiDomain.
func listRequiredAPIs(config Config) []string {
	var apis []string
	if config.Cluster != nil || len(config.VMs) > 0 {
		apis = append(apis, "compute")
	}
	if cluster := config.Cluster; cluster != nil {
		apis = append(apis, "container")
		usesImageStreaming := func(pool gke.PoolSpec) bool { return pool.ImageStreaming }
		for api, isRequired := range map[string]bool{
			"binaryauthorization": cluster.BinaryAuthorization,
			"gkebackup":           cluster.Addons.Backup,
			"file":                cluster.Addons.FilestoreCSI,
			"dns":                 cluster.CloudDNS,
			"containersecurity":   cluster.SecurityPosture != "" && cluster.SecurityPosture != gke.PostureDisabled,
			"containerfilesystem": slices.ContainsFunc(slices.Collect(maps.Values(config.Pools)), usesImageStreaming),
		} {
			if isRequired {
				apis = append(apis, api)
			}
		}
	}
	if config.Cluster != nil || config.Deployments != nil {
		apis = append(apis, "iam", resourceManagerAPI)
	}
	if config.Deployments != nil {
		apis = append(apis, "iamcredentials", "sts")
	}
	return apis
}

// enableAPIs returns project as an output that resolves after apis are enabled. They are never disabled, since other
// resources in the project may use them.
func enableAPIs(ctx *pulumi.Context, project string, apis []string) (pulumi.StringOutput, error) {
	// The provider reads the project after it enables any API. For a service account, that read requires the Resource
	// Manager API.
	hook, err := engine.RegisterHook(ctx, enableAPIHook, func(ctx context.Context, step engine.Step) error {
		if step.Preview {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, enableAPITimeout)
		defer cancel()
		return gcpprovider.NewHookClient(step.Provider()).EnableAPI(ctx, project, resourceManagerAPI+apiDomain)
	})
	if err != nil {
		return pulumi.StringOutput{}, err
	}
	var opts []pulumi.ResourceOption
	if !slices.Contains(apis, resourceManagerAPI) {
		opts = append(opts, pulumi.ResourceHooks(&pulumi.ResourceHookBinding{
			BeforeCreate: []*pulumi.ResourceHook{hook},
		}))
	}
	var services []pulumi.Resource
	for _, api := range apis {
		service, err := projects.NewService(ctx, api, &projects.ServiceArgs{
			Project:          pulumi.String(project),
			Service:          pulumi.String(api + apiDomain),
			DisableOnDestroy: pulumi.Bool(false),
		}, opts...)
		if err != nil {
			return pulumi.StringOutput{}, err
		}
		services = append(services, service)
	}
	return outputs.WithDependencies(pulumi.String(project), services...), nil
}
