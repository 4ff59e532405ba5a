label: infrastructure-gcp
refusals: ['oauth2: "invalid_grant" "Invalid JWT Signature."']
objects:
  - kind: GCPCluster
    spec: {project: shop, credentialsRef: {name: keys, namespace: VAULT}, network: {name: default}}
    status: {network: {selfLink: networks/default, apiServerForwardingRule: forwardingRules/prod, apiServerIpAddress: addresses/prod}}
    orphans: [forwardingRules/prod, addresses/prod]
    lists: gcloud compute instances list --project=shop
  - {kind: Secret, name: keys, in: vault, neededBy: [GCPCluster/prod]}
