# Each alert has a row in docs/runbook.md. Sums are by namespace, so one Prometheus can watch
# several deployments. The thresholds are starting points.
groups:
  - name: rescind
    rules:
      # Several gateways may hold one space open, so they must not be added up.
      - record: rescind:tainted_sessions
        expr: sum by (namespace) (max by (namespace, space) (rescind_pending{kind="session"})) or 0 * max by (namespace) (rescind_spaces_open)

      - alert: RescindNoGateway
        expr: absent(rescind_spaces_open)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway is being scraped.

      - alert: RescindRequestsFailing
        expr: |
          sum by (namespace) (rate(rescind_requests_total{outcome=~"unavailable|overloaded|space-busy|internal"}[5m]))
            / sum by (namespace) (rate(rescind_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: More than 5% of requests end with no answer.

      # Routers send nothing to a gateway that is not ready, so no request fails there.
      - alert: RescindNoGatewayReady
        expr: max by (namespace) (haproxy_backend_active_servers{proxy="gateways"}) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No gateway can reach Kafka and Cassandra.

      - alert: RescindCorruption
        expr: sum by (namespace) (increase(rescind_corruptions_total[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: Stored data does not verify.

      - alert: RescindCommitsSlow
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(rescind_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One commit in a hundred takes over a second.

      - alert: RescindAppendsLost
        expr: |
          sum by (namespace) (rate(rescind_lost_appends_total[5m]))
            / sum by (namespace) (rate(rescind_commit_seconds_count[5m])) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Gateways are racing for the same spaces.

      - alert: RescindRefusalsRising
        expr: |
          sum by (namespace, reason) (rate(rescind_refusals_total[15m]))
            > 0.1 + 5 * sum by (namespace, reason) (rate(rescind_refusals_total[6h] offset 30m))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Refusals for {{ $labels.reason }} are at five times their usual rate.

      - alert: RescindNoProcessor
        expr: absent(rescind_processor_partitions > 0)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No processor is working, so no revocation is being published.

      - alert: RescindProcessorLagging
        expr: sum by (namespace) (rescind_processor_lag_entries) > 1000
        for: 10m
        labels: {severity: page}
        annotations:
          summary: The views and the published topics are far behind the log.

      # One damaged partition of a quiet space never builds up a lag.
      - alert: RescindProcessorFailing
        expr: sum by (namespace) (rate(rescind_processor_failures_total[2m])) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: A processor keeps failing at a partition or a repair.

      - alert: RescindRepairsSlow
        expr: histogram_quantile(0.9, sum by (namespace, le) (rate(rescind_repair_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Revocations take over 30 s to be repaired and published.

      - alert: RescindRebuildsSlow
        expr: histogram_quantile(0.9, sum by (namespace, le) (rate(rescind_rebuild_seconds_bucket[30m]))) > 300
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Tainted sessions wait over 5 minutes for their rebuild.

      # A histogram is silent about what never finishes.
      - alert: RescindRepairUnfinished
        expr: max by (namespace, space, kind) (rescind_pending_oldest_seconds{kind=~"repair|session"}) > 1800
        labels: {severity: ticket}
        annotations:
          summary: In {{ $labels.space }}, a {{ $labels.kind }} has waited for half an hour.

      # Every action is in doubt while its tool runs.
      - alert: RescindActionInDoubt
        expr: max by (namespace, space) (rescind_pending_oldest_seconds{kind="in_doubt"}) > 600
        labels: {severity: page}
        annotations:
          summary: In {{ $labels.space }}, an action was authorised and never settled.

      - alert: RescindActionLostItsBasis
        expr: max by (namespace, space, kind) (rescind_pending{kind=~"irreversible|compensation"}) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: In {{ $labels.space }}, an action was taken on grounds that have been revoked.

      # These series come from the kubelet and from kube-state-metrics.
      - alert: RescindMemoryNearLimit
        expr: |
          max by (namespace, pod, container) (container_memory_working_set_bytes{namespace=~"rescind.*"})
            / max by (namespace, pod, container) (kube_pod_container_resource_limits{resource="memory"}) > 0.9
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pod }} is using over 90% of its memory limit."

      # These two series come from kube-state-metrics.
      - alert: RescindBackupStale
        expr: |
          time() - max by (namespace) (
            kube_cronjob_status_last_successful_time{cronjob="backup", namespace=~"rescind.*"}
            or kube_cronjob_created{cronjob="backup", namespace=~"rescind.*"}
          ) > 3 * 3600
        labels: {severity: ticket}
        annotations:
          summary: No back-up has succeeded for three hours.
