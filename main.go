// Command poolshift is the Pulumi program: it turns a stack's config into a cluster, node pools and VMs.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/stacks"
)

func main() { pulumi.Run(stacks.Deploy) }
