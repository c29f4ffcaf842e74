# Prometheus alert rules for tillring.  They expect a scrape job named "tillring"; see docs/api.md.
groups:
  - name: tillring
    rules:
      - alert: TillringDown
        expr: up{job="tillring"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "tillring on {{ $labels.instance }} does not answer."

      - alert: TillringUnhealthy
        expr: tillring_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "tillring has a problem. \"tillring doctor\" names it."

      - alert: TillringSourceFailing
        expr: tillring_source_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.source }} is unreachable, stopped or held back. \"tillring doctor\" says why."

      - alert: TillringSinkFailing
        expr: tillring_sink_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} is failing or lacks refused rows. \"tillring doctor\" says why."

      - alert: TillringSliceMissing
        expr: tillring_cluster_missing_slices > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A slice of the cluster has no live node, so the chain's totals are incomplete."

      - alert: TillringNoLeader
        expr: tillring_cluster_leaders == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Slice {{ $labels.slice }} has no leader, so its sinks receive nothing."

      - alert: TillringReplicaLost
        expr: tillring_cluster_replicas < max_over_time(tillring_cluster_replicas[1d]) and tillring_cluster_replicas < 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Slice {{ $labels.slice }} has lost its last standby."

      - alert: TillringStalled
        expr: >
          (tillring_source_lag_messages > 0 or tillring_source_lag_bytes > 1e6)
          and ignoring (source) rate(tillring_events_read_total[2m]) == 0
          unless ignoring (source) tillring_paused == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.source }} has events waiting, and none is being read."

      - alert: TillringFallingBehind
        expr: >
          tillring_source_lag_messages > ignoring (source) group_left 30 * rate(tillring_events_read_total[5m])
          and deriv(tillring_source_lag_messages[10m]) > 0
          unless ignoring (source) tillring_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} is more than 30 s behind, and the backlog is growing."

      - alert: TillringPaused
        expr: tillring_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "tillring was paused and not resumed."

      - alert: TillringRejecting
        expr: rate(tillring_events_rejected_total[10m]) > 0.01 * rate(tillring_events_read_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of events are rejected. See \"tillring export rejects\"."

      - alert: TillringSinkBehind
        expr: tillring_sink_lag_batches * ignoring (sink) group_left tillring_trigger_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} is more than ten minutes behind."

      - alert: TillringWorkersRestarting
        expr: increase(tillring_worker_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Workers keep dying. The log says why."

      - alert: TillringMemoryOverBudget
        expr: tillring_memory_used_bytes > tillring_memory_budget_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "tillring is over its memory budget."

      - alert: TillringClocksDrifting
        expr: tillring_stores_drifting > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Some stores' clocks are wrong. The dashboard lists them."
