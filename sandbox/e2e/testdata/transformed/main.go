// Command transformed runs Poolshift's program with a transform that returns the unchanged options of each resource
// whose type is the config value transformed:type.
package main

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/stacks"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		transformedType, _ := ctx.GetConfig("transformed:type")
		returnOptions := func(_ context.Context, args *pulumi.ResourceTransformArgs) *pulumi.ResourceTransformResult {
			if args.Type != transformedType {
				return nil
			}
			return &pulumi.ResourceTransformResult{Props: args.Props, Opts: args.Opts}
		}
		if err := ctx.RegisterResourceTransform(returnOptions); err != nil {
			return err
		}
		return stacks.Deploy(ctx)
	})
}
