label: infrastructure-ibmcloud
objects:
  - kind: IBMPowerVSCluster
    spec: {resourceGroup: {id: group-1}}
    status:
      resourceGroupID: {id: group-1, controllerCreated: false}
      serviceInstance: {id: workspace-1, controllerCreated: true}
      vpc: {id: vpc-1, controllerCreated: false}
    orphans: [workspace-1]
