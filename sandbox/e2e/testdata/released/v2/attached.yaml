config:
  gcp:batching: {sendAfter: 1ms}
  poolshift:cluster:
    name: shared
    location: europe-west1-b
    existing: true
    deletionProtection: false
    nodeServiceAccount: gke-nodes@sandbox-project.iam.gserviceaccount.com
  poolshift:pools:
    web: {machineType: e2-standard-4, autoscaling: {min: 2, max: 5}}
    batch: {machineType: e2-standard-4, nodeCount: 1, drain: {force: true, surge: false, timeout: 45m}}
    brief: {machineType: e2-standard-4, nodeCount: 1, drain: {timeout: 4s}}
