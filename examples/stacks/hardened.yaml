# yaml-language-server: $schema=../../stack.schema.json
# A hardened regional cluster, modelled on the safer_cluster example of Google's Terraform module.
config:
  poolshift:cluster:
    name: hardened
    location: europe-west1
    version: "1.34"
    releaseChannel: NONE
    privateEndpoint: true
    controlPlaneRange: 172.16.0.0/28
    authorizedNetworks: [10.60.0.0/17]
    binaryAuthorization: true
    securityPosture: BASIC
    notificationTopic: projects/acme-prod/topics/gke-notices
    registryProjects: [acme-images]
    deletionProtection: false
    extra:
      privateClusterConfig:
        masterGlobalAccessConfig: {enabled: true}
  poolshift:network:
    nodes: 10.0.0.0/17
    pods: 192.168.0.0/18
    services: 192.168.64.0/18
    webhookPorts: [9443, 15017]
  poolshift:pools:
    main:
      machineType: e2-medium
      autoscaling: {min: 1, max: 20}
      kubelet: {readOnlyPort: false}
