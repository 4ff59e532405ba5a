label: infrastructure-linode
refusals: ["[401] Invalid Token"]
objects:
  - {kind: LinodeCluster, spec: {credentialsRef: {name: keys}, network: {nodeBalancerID: 5}}, orphans: [nodeBalancer/5]}
  - {kind: LinodeVPC, spec: {credentialsRef: {name: keys}, vpcID: 4711}, orphans: [vpc/4711]}
  - {kind: LinodeVPC, name: kept, spec: {vpcID: 4712, retain: true}}
  - {kind: Secret, name: keys, neededBy: [LinodeCluster/prod, LinodeVPC/prod]}
