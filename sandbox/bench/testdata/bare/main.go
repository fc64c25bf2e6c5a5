// Command bare is the reference of the preview benchmark: a plain Pulumi program with the same cloud resources as the
// benchmark's Poolshift stack.
package main

import (
	"fmt"
	"strconv"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/container"
	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/projects"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		var apis []pulumi.Resource
		for _, api := range []string{"compute", "container", "iam", "cloudresourcemanager"} {
			service, err := projects.NewService(ctx, api, &projects.ServiceArgs{
				Service:          pulumi.String(api + ".googleapis.com"),
				DisableOnDestroy: pulumi.Bool(false),
			})
			if err != nil {
				return err
			}
			apis = append(apis, service)
		}
		setting, _ := ctx.GetConfig("bare:pools")
		poolCount, err := strconv.Atoi(setting)
		if err != nil {
			return err
		}
		for i := range poolCount {
			name := fmt.Sprint("bare-", i)
			pool, err := container.NewNodePool(ctx, name, newPoolArgs(name), pulumi.DependsOn(apis),
				pulumi.IgnoreChanges([]string{"nodeConfig.resourceLabels", "nodeConfig.kubeletConfig"}))
			if err != nil {
				return err
			}
			ctx.Export(name, pool.Name)
		}
		return nil
	})
}

func newPoolArgs(name string) *container.NodePoolArgs {
	return &container.NodePoolArgs{
		Name:             pulumi.String(name),
		Cluster:          pulumi.String("shared"),
		Location:         pulumi.String("europe-west1-b"),
		InitialNodeCount: pulumi.Int(1),
		MaxPodsPerNode:   pulumi.Int(110),
		Autoscaling: &container.NodePoolAutoscalingArgs{
			MinNodeCount: pulumi.Int(1), MaxNodeCount: pulumi.Int(3), LocationPolicy: pulumi.String("BALANCED"),
		},
		Management: &container.NodePoolManagementArgs{AutoRepair: pulumi.Bool(true), AutoUpgrade: pulumi.Bool(true)},
		UpgradeSettings: &container.NodePoolUpgradeSettingsArgs{
			Strategy: pulumi.String("SURGE"), MaxSurge: pulumi.Int(1),
		},
		NodeConfig: &container.NodePoolNodeConfigArgs{
			MachineType:    pulumi.String("e2-standard-4"),
			DiskSizeGb:     pulumi.Int(100),
			DiskType:       pulumi.String("pd-balanced"),
			ImageType:      pulumi.String("COS_CONTAINERD"),
			ServiceAccount: pulumi.String("gke-nodes@sandbox-project.iam.gserviceaccount.com"),
			OauthScopes:    pulumi.ToStringArray([]string{"https://www.googleapis.com/auth/cloud-platform"}),
			Labels:         pulumi.StringMap{"pool": pulumi.String(name)},
			Metadata:       pulumi.StringMap{"disable-legacy-endpoints": pulumi.String("true")},
			ShieldedInstanceConfig: &container.NodePoolNodeConfigShieldedInstanceConfigArgs{
				EnableSecureBoot: pulumi.Bool(true),
			},
		},
	}
}
