# yaml-language-server: $schema=../../stack.schema.json
# A private zonal cluster with an existing network and node service account, modelled on the
# node_pool_update_variant example of Google's Terraform module.
config:
  poolshift:cluster:
    name: private
    location: europe-west4-a
    privateEndpoint: true
    controlPlaneRange: 172.16.0.0/28
    authorizedNetworks: [10.0.0.0/20]
    nodeServiceAccount: gke-nodes@acme-prod.iam.gserviceaccount.com
    deletionProtection: false
  poolshift:network:
    existing: {network: platform, subnetwork: gke, podRange: pods, serviceRange: services}
  poolshift:poolDefaults:
    autoscaling: {min: 1, max: 2}
    labels: {owner: platform}
    tags: [gke-node]
  poolshift:pools:
    general:
      machineType: e2-medium
      labels: {tier: general}
      tags: [gke-node, general]
      kubelet: {readOnlyPort: false}
      metadata: {shutdown-script: logger the node is stopping}
    inference:
      machineType: g2-standard-4
      gpu: {type: nvidia-l4}
      diskSizeGb: 30
      autoRepair: false
