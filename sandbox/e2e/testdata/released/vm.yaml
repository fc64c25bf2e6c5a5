config:
  poolshift:vms:
    ml:
      zone: europe-north2-a
      machineType: n4-standard-2
      image: debian-cloud/debian-12
      publicAddress: static
      dataDisks: {data: {sizeGb: 20}}
      rotation: {schedule: weekly, token: first}
