// Command consumer is a third-party program in its own module, controlled by its config.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp"
	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/rotation"
)

type settings struct {
	// Pools are the pools' names, which are also their keys.
	Pools []string
	// Machine is passed to the pools through another resource's output.
	Machine, Logging, Token string
	Nested, Retain, Protect bool
	Transform               string
	Endpoint, AccessToken   string
}

func main() { pulumi.Run(registerPools) }

func registerPools(ctx *pulumi.Context) error {
	var s settings
	text, _ := ctx.GetConfig("consumer:settings")
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	if err := gke.RegisterHooks(ctx); err != nil {
		return err
	}
	provider, err := gcp.NewProvider(ctx, "explicit", &gcp.ProviderArgs{
		Project: pulumi.String("sandbox-project"), ContainerCustomEndpoint: pulumi.String(s.Endpoint),
		AccessToken: pulumi.String(s.AccessToken),
	})
	if err != nil {
		return err
	}
	// A Stash's ID is not known until the update, so neither is the machine type when it changes.
	source, err := pulumi.NewStash(ctx, "machine-"+s.Machine, &pulumi.StashArgs{Input: pulumi.String(s.Machine)})
	if err != nil {
		return err
	}
	machine := source.ID().ApplyT(func(pulumi.ID) string { return s.Machine }).(pulumi.StringOutput)

	opts := []pulumi.ResourceOption{
		pulumi.Providers(provider), pulumi.Transforms([]pulumi.ResourceTransform{s.addNetworkTag}),
	}
	if s.Nested {
		var team pulumi.ResourceState
		err := ctx.RegisterComponentResource("acme:index:Team", "team", &team,
			pulumi.Providers(provider), pulumi.RetainOnDelete(s.Retain), pulumi.Protect(s.Protect))
		if err != nil {
			return err
		}
		opts = []pulumi.ResourceOption{pulumi.Parent(&team), pulumi.Aliases([]pulumi.Alias{{NoParent: pulumi.Bool(true)}})}
	}
	for _, name := range s.Pools {
		pool, err := gke.NewNodePool(ctx, name, &gke.NodePoolArgs{
			Cluster:        gke.ClusterRef{Name: pulumi.String("shared"), Location: pulumi.String("europe-west1-b")},
			MachineType:    machine,
			NodeCount:      new(2),
			ServiceAccount: pulumi.String("nodes@sandbox-project.iam.gserviceaccount.com"),
			Drain:          gke.Drain{Soak: new(time.Duration)},
			Rotation:       rotation.Policy{Token: pulumi.String(s.Token)},
			Extra: &container.NodePoolArgs{
				NodeConfig: &container.NodePoolNodeConfigArgs{LoggingVariant: pulumi.String(s.Logging)},
			},
		}, opts...)
		if err != nil {
			return fmt.Errorf("pool %s: %w", name, err)
		}
		ctx.Export(name, pool.Name)
	}
	return nil
}

func (s settings) addNetworkTag(_ context.Context, args *pulumi.ResourceTransformArgs) *pulumi.ResourceTransformResult {
	if args.Type != "gcp:container/nodePool:NodePool" || s.Transform == "" {
		return nil
	}
	// The engine passes an input that depends on another resource as an output.
	nodeConfig := args.Props["nodeConfig"].(pulumi.MapInput).ToMapOutput()
	args.Props["nodeConfig"] = nodeConfig.ApplyT(func(config map[string]any) map[string]any {
		config["tags"] = []string{s.Transform}
		return config
	})
	return &pulumi.ResourceTransformResult{Props: args.Props, Opts: args.Opts}
}
