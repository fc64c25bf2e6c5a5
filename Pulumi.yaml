name: poolshift
description: GKE node pools and VMs that are replaced with no downtime
requiredPulumiVersion: ">=3.277.0"
runtime:
  name: go
  options:
    # Keeps the binary between runs, so that a preview skips the link step.
    buildTarget: bin/poolshift
template:
  description: GKE node pools and VMs that are replaced with no downtime
  config:
    gcp:project:
      description: The Google Cloud project to deploy into
