# yaml-language-server: $schema=./stack.schema.json
# A protected regional cluster. Set the project with: pulumi config set gcp:project <id>
# Its boot disks use 600 GB of SSD quota, and twice that during a rotation. The preview reports which quota to raise.
config:
  poolshift:cluster:
    name: prod
    location: europe-west1
    releaseChannel: STABLE
    costAllocation: true
    maintenance:
      start: "01:00"
      duration: 6h
      days: [TUE, WED, THU]
  poolshift:pools:
    system:
      machineType: e2-standard-2
      autoscaling: {min: 1, max: 3}
      rotation: {schedule: "0 3 1 * *"}
    web:
      machineType: e2-standard-4
      autoscaling: {min: 1, max: 20}
      labels: {tier: web}
      drain: {timeout: 45m}
      rotation: {schedule: "0 3 * * SUN"}
    batch:
      machineType: e2-standard-8
      spot: true
      autoscaling: {totalMin: 0, totalMax: 30}
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]
      rotation: {schedule: "0 3 * * SAT"}
