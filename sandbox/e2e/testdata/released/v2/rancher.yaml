config:
  poolshift:cluster: {name: managed, location: europe-west1}
  poolshift:pools:
    web: {machineType: e2-standard-4, drain: {force: true}}
  poolshift:rancher:
    members: [{role: cluster-owner, group: "okta_group://sre"}]
