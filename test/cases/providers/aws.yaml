label: infrastructure-aws
refusals: ["api error AuthFailure: AWS was not able to validate the provided access credentials", "InvalidIdentityToken: No OpenIDConnect provider found"]
noRefusals: ["AuthFailure: Not authorized for images: [ami-1]", "UnauthorizedOperation: You are not authorized to perform this operation"]
objects:
  - kind: AWSCluster
    spec:
      region: eu-west-1
      identityRef: {kind: AWSClusterRoleIdentity, name: prod}
      network:
        vpc: {id: vpc-1, ipamPool: {id: ipam-pool-1}, tags: {sigs.k8s.io/cluster-api-provider-aws/cluster/prod: owned}}
        subnets: [{id: prod-a, resourceID: subnet-1}]
    orphans: [vpc-1, subnet-1]
    lists: aws resourcegroupstaggingapi get-resources --region=eu-west-1
  - {kind: AWSCluster, name: brought, spec: {network: {vpc: {id: vpc-2}}}, orphans: [maybe vpc-2]}
  - kind: AWSManagedControlPlane
    name: eks
    noFinalizer: true
    spec: {region: eu-west-1, eksClusterName: team_prod}
    orphans: [eksCluster/team_prod]
    lists: Key=sigs.k8s.io/cluster-api-provider-aws/cluster/prod,Values=owned
  - {kind: AWSMachine, spec: {instanceID: i-1}, orphans: [i-1]}
  - {kind: AWSMachine, name: new, orphans: [any EC2 instance named after new]}
  - {kind: AWSClusterRoleIdentity, in: none, spec: {sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: prod}}, neededBy: [AWSCluster/prod]}
  - {kind: AWSClusterStaticIdentity, in: none, spec: {secretRef: keys}, neededBy: [AWSCluster/prod]}
  - {kind: Secret, name: keys, in: manager, neededBy: [AWSCluster/prod]}
  - {kind: Secret, name: keys, in: vault}
  - kind: AWSCluster
    name: external
    annotations: {cluster.x-k8s.io/managed-by: terraform}
    noFinalizer: true
    spec: {identityRef: {kind: AWSClusterStaticIdentity, name: external}}
  - {kind: Machine, spec: {clusterName: prod}}
  - {kind: AWSClusterStaticIdentity, name: external, in: none, neededBy: [AWSCluster/external]}
