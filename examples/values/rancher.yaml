# Rancher. Not tried on that product: run topology-guard doctor before you rely on it.
#
# Rancher's restore operator force-removes finalizers when it prunes. With every permission it is refused as a tool,
# so set mode: audit for a restore.
# If doctor names a provider that runs with every permission, set controllers as it says.
releasers:
  # With Turtles. Before it, the namespace is cattle-provisioning-capi-system.
  - system:serviceaccount:cattle-capi-system:capi-manager
tls:
  source: helm # Rancher may have no cert-manager.
