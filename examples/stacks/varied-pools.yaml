# yaml-language-server: $schema=../../stack.schema.json
# Six differently configured pools on public nodes, modelled on the node_pool example of Google's Terraform module.
config:
  poolshift:cluster:
    name: varied
    location: europe-west4
    zones: [europe-west4-a, europe-west4-b, europe-west4-c]
    privateNodes: false
    deletionProtection: false
    extra:
      nodePoolDefaults:
        nodeConfigDefaults: {loggingVariant: MAX_THROUGHPUT}
  poolshift:network:
    existing: {network: platform, subnetwork: gke, podRange: pods, serviceRange: services}
  poolshift:poolDefaults:
    machineType: e2-medium
    autoscaling: {min: 1, max: 2}
    labels: {owner: platform}
    tags: [gke-node]
    taints: [{key: platform, value: "true", effect: PreferNoSchedule}]
    sysctls: {net.core.netdev_max_backlog: "10000"}
    extra:
      nodeConfig:
        linuxNodeConfig: {cgroupMode: CGROUP_MODE_V2}
        resourceManagerTags: {acme-prod/firewall: nodes}
  poolshift:pools:
    general:
      labels: {tier: general}
      # A list replaces the default list, whereas a map is merged with the default map.
      tags: [gke-node, general]
      taints:
        - {key: platform, value: "true", effect: PreferNoSchedule}
        - {key: general, value: "true", effect: PreferNoSchedule}
      sysctls: {net.core.rmem_max: "10000"}
      metadata: {shutdown-script: logger the node is stopping}
      extra:
        nodeConfig: {loggingVariant: DEFAULT}
    inference:
      machineType: g2-standard-4
      gpu: {type: nvidia-l4}
      diskSizeGb: 30
      autoRepair: false
    untrusted:
      machineType: n2-standard-2
      zones: [europe-west4-b, europe-west4-c]
      nodeCount: 2
      diskType: pd-standard
      localSsds: {count: 2}
      podRange: more-pods
      kubelet: {cpuManagerPolicy: static, podPidsLimit: 4096, readOnlyPort: false}
      sysctls: {net.core.netdev_max_backlog: "20000"}
      extra:
        nodeConfig:
          sandboxConfig: {sandboxType: gvisor}
    queued:
      autoscaling: {min: 0, max: 100, locationPolicy: ANY}
      reservation: none
      extra:
        queuedProvisioning: {enabled: true}
    nested:
      machineType: c3-standard-4
      nodeCount: 1
      extra:
        nodeConfig:
          advancedMachineFeatures: {enableNestedVirtualization: true, threadsPerCore: 2}
    dedicated:
      machineType: c2-standard-30
      zones: [europe-west4-a]
      nodeCount: 1
      extra:
        nodeConfig:
          soleTenantConfig:
            nodeAffinities: [{key: compute.googleapis.com/node-group-name, operator: IN, values: [ours]}]
