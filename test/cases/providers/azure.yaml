label: infrastructure-azure
refusals: ["ClientSecretCredential authentication failed. AADSTS7000215: Invalid client secret provided"]
noRefusals: ["WorkloadIdentityCredential authentication failed. RESPONSE 429: 429 Too Many Requests"]
objects:
  - kind: AzureCluster
    spec: {identityRef: {name: prod, namespace: VAULT}, resourceGroup: shared, networkSpec: {apiServerLB: {name: prod-lb}}}
    orphans: [maybe resourceGroup/shared, apiServerLB/prod-lb]
    lists: az resource list --tag sigs.k8s.io_cluster-api-provider-azure_cluster_prod=owned
  - {kind: AzureClusterIdentity, in: vault, spec: {clientSecret: {name: keys, namespace: VAULT}}, neededBy: [AzureCluster/prod]}
  - {kind: Secret, name: keys, in: vault, neededBy: [AzureCluster/prod]}
  - kind: ResourceGroup
    group: resources.azure.com
    annotations: {serviceoperator.azure.com/credential-from: operator, serviceoperator.azure.com/reconcile-policy: manage}
    status: {id: /subscriptions/0/resourceGroups/prod}
    orphans: [/subscriptions/0/resourceGroups/prod]
  - {kind: Secret, name: operator, neededBy: [ResourceGroup/prod]}
  - kind: VirtualNetwork
    group: network.azure.com
    status: {id: /subscriptions/0/virtualNetworks/prod}
    orphans: [maybe /subscriptions/0/virtualNetworks/prod]
  - {kind: Secret, name: aso-credential, neededBy: [VirtualNetwork/prod]}
