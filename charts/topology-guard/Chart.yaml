apiVersion: v2
name: topology-guard
description: An admission webhook that keeps Cluster API's deletions from sticking, and its finalizers from being stripped
type: application
version: 0.5.0
appVersion: 0.5.0
kubeVersion: ">=1.30.0-0"
keywords: [cluster-api, admission-webhook, finalizers]
