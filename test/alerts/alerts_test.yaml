# For promtool; run it with make test-alerts. Each alert is shown quiet, and then firing.
rule_files: [rules.yaml]
tests:
  - name: one replica down is no outage, and another job does not hide one
    interval: 1m
    input_series:
      - {series: 'up{job="topology-guard",namespace="guard",pod="a"}', values: 0x30}
      - {series: 'up{job="topology-guard",namespace="guard",pod="b"}', values: 1x10 0x19}
      - {series: 'up{job="other",namespace="guard"}', values: 1x30}
    alert_rule_test:
      - {alertname: TopologyGuardDown, eval_time: 10m, exp_alerts: []}
      - alertname: TopologyGuardDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguarddown
              summary: "No replica is ready. Strips and deletes of clusters' parts fail, and releases are not logged."

  - name: pods that are scraped, and then neither ready nor reachable, as one of two was all along
    interval: 1m
    input_series:
      - {series: 'up{job="topology-guard",namespace="guard",pod="a"}', values: 1x30}
      - {series: 'topology_guard_ready{job="topology-guard",namespace="guard",pod="a"}', values: 0x30}
      - {series: 'topology_guard_ready{job="topology-guard",namespace="guard",pod="b"}', values: 1x10 0x19}
      - {series: 'topology_guard_reachable{job="topology-guard",namespace="guard",pod="a"}', values: 1x10 0x19}
    alert_rule_test:
      - {alertname: TopologyGuardDown, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardUnreachable, eval_time: 14m, exp_alerts: []}
      - alertname: TopologyGuardDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguarddown
              summary: "No replica is ready. Strips and deletes of clusters' parts fail, and releases are not logged."
      - alertname: TopologyGuardUnreachable
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardunreachable
              summary: "The API server cannot reach or trust the pods. Strips and deletes of clusters' parts fail, and releases are not logged."

  - name: a moment's trouble is quiet, and lasting trouble is not
    interval: 1m
    input_series:
      - {series: 'topology_guard_backfill_listing{job="topology-guard",namespace="guard",resource="machines"}', values: 1 0 0 1x7 0x19}
      - {series: 'topology_guard_audit_lines_waiting{job="topology-guard",namespace="guard",pod="a"}', values: 0 1 0x8 40x19}
    alert_rule_test:
      - {alertname: TopologyGuardBackfillCannotList, eval_time: 12m, exp_alerts: []}
      - {alertname: TopologyGuardAuditLogStalled, eval_time: 5m, exp_alerts: []}
      - alertname: TopologyGuardBackfillCannotList
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, resource: machines}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardbackfillcannotlist
              summary: "Backfill cannot list machines, so missing finalizers and stuck deletions go unseen."
      - alertname: TopologyGuardAuditLogStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardauditlogstalled
              summary: "Audit lines of a wait in memory, as its standard output takes none."

  - name: one strip by a person is enough, for a while
    interval: 1m
    input_series:
      - {series: 'topology_guard_removals_by_hand_total{job="topology-guard",namespace="guard",how="strip"}', values: 0x10 1x30}
      - {series: 'topology_guard_removals_by_hand_total{job="topology-guard",namespace="guard",how="stated-reason"}', values: 0x40}
    alert_rule_test:
      - {alertname: TopologyGuardRemovedByHand, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardRemovedByHand, eval_time: 30m, exp_alerts: []}
      - alertname: TopologyGuardRemovedByHand
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, how: strip}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardremovedbyhand
              summary: A person or a tool removed a finalizer (strip), so its cleanup was skipped.
              description: "To see who and why, run: topology-guard audit --since=1h"

  - name: a real delete of a protected Cluster counts, and doctor's dry run does not
    interval: 1m
    input_series:
      - series: 'topology_guard_decisions_total{job="topology-guard",namespace="guard",reason="protected",enforced="true",dry_run="false"}'
        values: 0x10 1x30
      - series: 'topology_guard_decisions_total{job="topology-guard",namespace="guard",reason="protected",enforced="true",dry_run="true"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: TopologyGuardProtectedDeleteRefused, eval_time: 10m, exp_alerts: []}
      - alertname: TopologyGuardProtectedDeleteRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardprotecteddeleterefused
              summary: Something tried to delete a protected Cluster, or a part of one.
              description: "To see who and what, run: topology-guard audit --from-pods --since=1h --decision=denied"

  - name: a delete that passed unchecked counts, and one that was told to try again does not
    interval: 1m
    input_series:
      - series: 'topology_guard_deletes_checked_total{job="topology-guard",namespace="guard",result="unsure"}'
        values: 0x10 1x30
      - series: 'topology_guard_deletes_checked_total{job="topology-guard",namespace="guard",result="postponed"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: TopologyGuardDeleteUnchecked, eval_time: 10m, exp_alerts: []}
      - alertname: TopologyGuardDeleteUnchecked
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguarddeleteunchecked
              summary: A delete went through unchecked, as the service could not read what it needed. It may have taken credentials.
              description: "To see what went, run: topology-guard audit --from-pods --since=1h --decision=deleted"

  - name: the certificate has seven days and twenty minutes left
    interval: 1m
    input_series:
      - {series: 'topology_guard_certificate_expiry_timestamp_seconds{job="topology-guard",namespace="guard"}', values: 606000x60}
    alert_rule_test:
      - {alertname: TopologyGuardCertificateExpiring, eval_time: 19m, exp_alerts: []}
      - alertname: TopologyGuardCertificateExpiring
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardcertificateexpiring
              summary: The serving certificate expires within seven days.

  - name: one denial is quiet, and a controller at its slowest backoff is not
    interval: 1m
    input_series:
      - series: 'topology_guard_service_account_denials_total{job="topology-guard",namespace="guard",rule="machinesets"}'
        values: 0x10 1x70 2x16 3x16 4x16 5x16
    alert_rule_test:
      - {alertname: TopologyGuardServiceAccountDenied, eval_time: 60m, exp_alerts: []}
      - alertname: TopologyGuardServiceAccountDenied
        eval_time: 140m
        exp_alerts:
          - exp_labels: {severity: warning, rule: machinesets}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardserviceaccountdenied
              summary: Rule machinesets keeps denying a ServiceAccount. It is a tool that strips, or a controller that is missing from releasers.
              description: "To see which, run: topology-guard audit --since=1h"

  - name: two replicas that count the same objects give one alert
    interval: 1m
    input_series:
      - {series: 'topology_guard_objects{job="topology-guard",namespace="guard",pod="a",rule="r",state="protected"}', values: 9x60}
      - {series: 'topology_guard_objects{job="topology-guard",namespace="guard",pod="a",rule="r",state="stuck"}', values: 0x10 1x49}
      - {series: 'topology_guard_objects{job="topology-guard",namespace="guard",pod="b",rule="r",state="stuck"}', values: 0x10 1x49}
      - {series: 'topology_guard_objects{job="topology-guard",namespace="guard",pod="a",rule="r",state="missing"}', values: 3x60}
    alert_rule_test:
      - {alertname: TopologyGuardObjectsStuck, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardObjectsUnprotected, eval_time: 20m, exp_alerts: []}
      - alertname: TopologyGuardObjectsStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, rule: r}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardobjectsstuck
              summary: Objects of rule r are stuck terminating.
      - alertname: TopologyGuardObjectsUnprotected
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, rule: r}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardobjectsunprotected
              summary: Objects of rule r lack their finalizer.

  - name: a stuck Cluster and its Machines give one alert, and a Machine with no Cluster another
    interval: 1m
    input_series:
      - {series: 'topology_guard_stuck_deletions{job="topology-guard",namespace="guard",kind="Cluster",cluster_namespace="eu",cluster_name="prod"}', values: _x10 1x20}
      - {series: 'topology_guard_stuck_deletions{job="topology-guard",namespace="guard",kind="Machine",cluster_namespace="eu",cluster_name="prod"}', values: _x10 5x20}
      - {series: 'topology_guard_stuck_deletions{job="topology-guard",namespace="guard",kind="Machine",cluster_namespace="us"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: TopologyGuardDeletionStuck, eval_time: 12m, exp_alerts: []}
      - alertname: TopologyGuardDeletionStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cluster_namespace: eu, cluster_name: prod}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguarddeletionstuck
              summary: Cluster eu/prod, or a part of it, has been deleting for too long.
              description: "For the cause and the way out, run: topology-guard why cluster/prod -n eu"
          - exp_labels: {severity: warning, cluster_namespace: us}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguarddeletionstuck
              summary: Cluster us/, or a part of it, has been deleting for too long.
              description: "For the cause and the way out, run: topology-guard why namespace/us"

  - name: only drops, and only errors that can lose a line, count
    interval: 1m
    input_series:
      - {series: 'topology_guard_receipts_total{job="topology-guard",namespace="guard",result="written"}', values: 0+9x30}
      - {series: 'topology_guard_receipts_total{job="topology-guard",namespace="guard",result="dropped"}', values: 0x10 4x19}
      - {series: 'topology_guard_errors_total{job="topology-guard",namespace="guard",component="backfill"}', values: 0+1x30}
      - {series: 'topology_guard_errors_total{job="topology-guard",namespace="guard",component="witness"}', values: 0x10 1x19}
    alert_rule_test:
      - {alertname: TopologyGuardCompanionOverflow, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardAuditLinesLost, eval_time: 10m, exp_alerts: []}
      - alertname: TopologyGuardCompanionOverflow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardcompanionoverflow
              summary: "The companion dropped deletes, so controllers wait for their recheck timers."
      - alertname: TopologyGuardAuditLinesLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardauditlineslost
              summary: A decision may be missing from the audit log.

  - name: a move is quiet, and a new selector is not
    interval: 1m
    input_series:
      - {series: 'topology_guard_clusters{job="topology-guard",namespace="guard",state="protected"}', values: 3x20 2x19 1x19}
      - {series: 'topology_guard_clusters{job="topology-guard",namespace="guard",state="unprotected"}', values: 0x40 1x19}
    alert_rule_test:
      - {alertname: TopologyGuardClusterUnprotected, eval_time: 25m, exp_alerts: []}
      - alertname: TopologyGuardClusterUnprotected
        eval_time: 45m
        exp_alerts: &unprotected
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardclusterunprotected
              summary: A Cluster has lost its protection.
              description: "To see which, run: topology-guard status -A"

  - name: a Cluster is unprotected and deleted between two scrapes, and the webhooks are switched off
    interval: 1m
    input_series:
      - {series: 'topology_guard_cluster_changes_total{job="topology-guard",namespace="guard",change="unprotected"}', values: 0x10 1x19}
      - {series: 'topology_guard_cluster_changes_total{job="topology-guard",namespace="guard",change="deleted"}', values: 0x10 1x19}
      - {series: 'topology_guard_switched_off{job="topology-guard",namespace="guard"}', values: 0x10 1x19}
    alert_rule_test:
      - {alertname: TopologyGuardClusterUnprotected, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardClusterDeleted, eval_time: 10m, exp_alerts: []}
      - {alertname: TopologyGuardSwitchedOff, eval_time: 14m, exp_alerts: []}
      - {alertname: TopologyGuardClusterUnprotected, eval_time: 12m, exp_alerts: *unprotected}
      - alertname: TopologyGuardClusterDeleted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardclusterdeleted
              summary: A Cluster has been deleted. If that was a mistake, topology-guard undelete takes it back.
              description: "To see which, run: topology-guard status -A"
      - alertname: TopologyGuardSwitchedOff
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://runbooks.test/guard#topologyguardswitchedoff
              summary: The webhooks have been switched off. No Cluster is protected, and nothing is logged.
