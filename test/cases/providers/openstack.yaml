label: infrastructure-openstack
refusals: [The request you have made requires authentication.]
objects:
  - kind: OpenStackCluster
    spec: {identityRef: {type: ClusterIdentity, name: prod, cloudName: campus}, bastion: {spec: {flavor: {id: flavor-1}}}}
    status: {bastion: {id: server-1}, network: {id: network-1}}
    orphans: [server-1, maybe network-1]
    lists: openstack --os-cloud=campus server list
  - kind: OpenStackServer
    spec: {identityRef: {name: clouds}}
    status: {instanceID: server-2, resources: {ports: [{id: port-1}]}}
    orphans: ["openstack:///server-2", port-1]
  - {kind: OpenStackClusterIdentity, in: none, spec: {secretRef: {name: keys, namespace: VAULT}}, neededBy: [OpenStackCluster/prod]}
  - {kind: Secret, name: keys, in: vault, neededBy: [OpenStackCluster/prod]}
  - {kind: Secret, name: clouds, neededBy: [OpenStackServer/prod]}
  - {kind: Secret, name: prod}
