# The operators that known providers work through, and whose objects name Secrets.
groups:
  - resources.azure.com
  - network.azure.com
  - containerservice.azure.com
  - kubernetesconfiguration.azure.com
  - metal3.io
  - k0smotron.io
