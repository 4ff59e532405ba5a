# The chart fills in the job and namespace that its ServiceMonitor gives. Each alert is in docs/troubleshooting.md.
groups:
  - name: topology-guard
    rules:
      - alert: TopologyGuardDown
        expr: absent(up{$TARGET} == 1) or max(topology_guard_ready{$TARGET}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready. Strips and deletes of clusters' parts fail, and releases are not logged.
      - alert: TopologyGuardUnreachable
        expr: max(topology_guard_reachable{$TARGET}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server cannot reach or trust the pods. Strips and deletes of clusters' parts fail, and releases are not logged.
      - alert: TopologyGuardSwitchedOff
        expr: max(topology_guard_switched_off{$TARGET}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The webhooks have been switched off. No Cluster is protected, and nothing is logged.
      - alert: TopologyGuardClusterUnprotected
        # The gauge shows what no request does, such as a new selector. A move lowers it too, and leaves no Cluster unprotected.
        expr: >-
          sum(increase(topology_guard_cluster_changes_total{$TARGET,change="unprotected"}[15m])) > 0
          or max(topology_guard_clusters{$TARGET,state="protected"}) < max(topology_guard_clusters{$TARGET,state="protected"} offset 15m)
          and max(topology_guard_clusters{$TARGET,state="unprotected"}) > max(topology_guard_clusters{$TARGET,state="unprotected"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: A Cluster has lost its protection.
          description: "To see which, run: topology-guard status -A"
      - alert: TopologyGuardClusterDeleted
        expr: sum(increase(topology_guard_cluster_changes_total{$TARGET,change="deleted"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: A Cluster has been deleted. If that was a mistake, topology-guard undelete takes it back.
          description: "To see which, run: topology-guard status -A"
      - alert: TopologyGuardAuditLogStalled
        expr: max by (pod) (min_over_time(topology_guard_audit_lines_waiting{$TARGET}[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Audit lines of {{ $labels.pod }} wait in memory, as its standard output takes none.
      - alert: TopologyGuardBackfillCannotList
        expr: min by (resource) (topology_guard_backfill_listing{$TARGET}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Backfill cannot list {{ $labels.resource }}, so missing finalizers and stuck deletions go unseen.
      - alert: TopologyGuardRemovedByHand
        expr: sum by (how) (increase(topology_guard_removals_by_hand_total{$TARGET}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A person or a tool removed a finalizer ({{ $labels.how }}), so its cleanup was skipped.
          description: "To see who and why, run: topology-guard audit --since=1h"
      - alert: TopologyGuardProtectedDeleteRefused
        expr: sum(increase(topology_guard_decisions_total{$TARGET,reason="protected",enforced="true",dry_run="false"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Something tried to delete a protected Cluster, or a part of one.
          description: "To see who and what, run: topology-guard audit --from-pods --since=1h --decision=denied"
      - alert: TopologyGuardDeleteUnchecked
        expr: sum(increase(topology_guard_deletes_checked_total{$TARGET,result="unsure"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A delete went through unchecked, as the service could not read what it needed. It may have taken credentials.
          description: "To see what went, run: topology-guard audit --from-pods --since=1h --decision=deleted"
      - alert: TopologyGuardCertificateExpiring
        expr: min(topology_guard_certificate_expiry_timestamp_seconds{$TARGET}) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires within seven days.
      - alert: TopologyGuardServiceAccountDenied
        # A controller that backs off to one try in 17 minutes still makes three in an hour.
        expr: sum by (rule) (increase(topology_guard_service_account_denials_total{$TARGET}[1h])) >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} keeps denying a ServiceAccount. It is a tool that strips, or a controller that is missing from releasers.
          description: "To see which, run: topology-guard audit --since=1h"
      - alert: TopologyGuardObjectsStuck
        expr: max by (rule) (topology_guard_objects{$TARGET,state="stuck"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Objects of rule {{ $labels.rule }} are stuck terminating.
      - alert: TopologyGuardDeletionStuck
        expr: max by (cluster_namespace, cluster_name) (topology_guard_stuck_deletions{$TARGET}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }}, or a part of it, has been deleting for too long.
          description: >-
            For the cause and the way out, run: topology-guard why
            {{ if $labels.cluster_name }}cluster/{{ $labels.cluster_name }} -n {{ else }}namespace/{{ end }}{{ $labels.cluster_namespace }}
      - alert: TopologyGuardObjectsUnprotected
        expr: max by (rule) (topology_guard_objects{$TARGET,state="missing"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Objects of rule {{ $labels.rule }} lack their finalizer.
      - alert: TopologyGuardCompanionOverflow
        expr: sum(increase(topology_guard_receipts_total{$TARGET,result="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The companion dropped deletes, so controllers wait for their recheck timers.
      - alert: TopologyGuardAuditLinesLost
        expr: sum(increase(topology_guard_errors_total{$TARGET,component=~"audit|witness"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A decision may be missing from the audit log.
