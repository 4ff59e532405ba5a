label: infrastructure-hetzner
refusals: [unable to authenticate (unauthorized)]
objects:
  - kind: HetznerCluster
    spec: {hetznerSecretRef: {name: keys, key: {hcloudToken: hcloud}}}
    status: {controlPlaneLoadBalancer: {id: 11}, networkStatus: {id: 12}}
    orphans: [controlPlaneLoadBalancer/11, networkStatus/12]
    lists: hcloud all list --selector=caph-cluster-prod=owned
  - {kind: Secret, name: keys, neededBy: [HetznerCluster/prod]}
