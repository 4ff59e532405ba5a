# Protects every Cluster, new ones too. To let one go, first opt it out:
#   kubectl label --overwrite cluster NAME -n NAMESPACE topology-guard.io/protect=false
protection:
  selector:
    matchExpressions:
      - {key: topology-guard.io/protect, operator: NotIn, values: ["false"]}
