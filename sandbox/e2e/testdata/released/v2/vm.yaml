config:
  poolshift:vms:
    ml:
      zone: europe-north2-a
      machineType: n4-standard-2
      image: debian-cloud/debian-12
      publicAddress: static
      dataDisks: {data: {sizeGb: 20}}
      rotation: {schedule: weekly, token: first}
    db:
      zone: europe-west1-b
      machineType: e2-standard-4
      image: debian-cloud/debian-12
      privateAddress: static
      dataDisks: {data: {sizeGb: 200}}
      startupScript: echo ready
    worker:
      zone: europe-west1-b
      machineType: e2-standard-2
      image: debian-cloud/debian-12
      startupScript: echo ready
      rotation: {schedule: daily}
