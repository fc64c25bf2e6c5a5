config:
  poolshift:cluster: {name: managed, location: europe-west1}
  poolshift:pools:
    web: {machineType: e2-standard-4}
  poolshift:vms:
    ml: {zone: europe-west1-b, machineType: e2-standard-2, image: debian-cloud/debian-12}
  poolshift:rancher:
    mode: hosted
    egressRanges: [198.51.100.20/32]
