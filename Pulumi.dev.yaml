# yaml-language-server: $schema=./stack.schema.json
# A low-cost zonal cluster. Set the project with: pulumi config set gcp:project <id>
config:
  poolshift:cluster:
    name: dev
    location: europe-west1-b
    deletionProtection: false
  poolshift:pools:
    web:
      machineType: e2-standard-2
      autoscaling: {min: 1, max: 20}
      diskSizeGb: 50
