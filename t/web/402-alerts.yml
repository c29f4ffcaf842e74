# For "promtool test rules": which alerts fire on a healthy daemon, and on one with every fault.
rule_files: [../../etc/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tillring", instance="well"}', values: 1x70}
      - {series: 'tillring_healthy{instance="well"}', values: 1x70}
      - {series: 'tillring_source_healthy{instance="well", source="a"}', values: 1x70}
      - {series: 'tillring_sink_healthy{instance="well", sink="a"}', values: 1x70}
      - {series: 'tillring_paused{instance="well"}', values: 0x70}
      - {series: 'tillring_events_read_total{instance="well"}', values: 0+600000x70}
      - {series: 'tillring_events_rejected_total{instance="well"}', values: 0+60x70}
      - {series: 'tillring_source_lag_messages{instance="well", source="a"}', values: 9000+1x70}
      - {series: 'tillring_sink_lag_batches{instance="well", sink="a"}', values: 10x70}
      - {series: 'tillring_trigger_seconds{instance="well"}', values: 1x70}
      - {series: 'tillring_worker_restarts_total{instance="well"}', values: 5x70}
      - {series: 'tillring_memory_used_bytes{instance="well"}', values: 100x70}
      - {series: 'tillring_memory_budget_bytes{instance="well"}', values: 500x70}
      - {series: 'tillring_stores_drifting{instance="well"}', values: 0x70}
      - {series: 'tillring_cluster_missing_slices{instance="well"}', values: 0x70}
      - {series: 'tillring_cluster_leaders{instance="well"}', values: 1x70}
      - {series: 'tillring_cluster_replicas{instance="well"}', values: 2x10 3x10 2x50}

      - {series: 'up{job="tillring", instance="down"}', values: 0x70}
      - {series: 'tillring_events_read_total{instance="stuck"}', values: 5x70}
      - {series: 'tillring_source_lag_messages{instance="stuck", source="a"}', values: 100x70}
      - {series: 'tillring_paused{instance="stuck"}', values: 0x70}

      - {series: 'tillring_events_read_total{instance="paused"}', values: 5x70}
      - {series: 'tillring_source_lag_messages{instance="paused", source="a"}', values: 0+100x70}
      - {series: 'tillring_paused{instance="paused"}', values: 1x70}

      - {series: 'tillring_healthy{instance="ill"}', values: 0x70}
      - {series: 'tillring_source_healthy{instance="ill", source="a"}', values: 0x70}
      - {series: 'tillring_sink_healthy{instance="ill", sink="a"}', values: 0x70}
      - {series: 'tillring_events_read_total{instance="ill"}', values: 0+600x70}
      - {series: 'tillring_events_rejected_total{instance="ill"}', values: 0+60x70}
      - {series: 'tillring_source_lag_messages{instance="ill", source="a"}', values: 0+1000x70}
      - {series: 'tillring_sink_lag_batches{instance="ill", sink="a"}', values: 0+60x70}
      - {series: 'tillring_trigger_seconds{instance="ill"}', values: 1x70}
      - {series: 'tillring_worker_restarts_total{instance="ill"}', values: 0+1x70}
      - {series: 'tillring_memory_used_bytes{instance="ill"}', values: 600x70}
      - {series: 'tillring_memory_budget_bytes{instance="ill"}', values: 500x70}
      - {series: 'tillring_stores_drifting{instance="ill"}', values: 1x70}
      - {series: 'tillring_cluster_missing_slices{instance="ill"}', values: 1x70}
      - {series: 'tillring_cluster_leaders{instance="ill"}', values: 0x70}
      - {series: 'tillring_cluster_replicas{instance="ill"}', values: 2x10 1x60}
    promql_expr_test:
      - expr: count by (instance, alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{instance="down", alertname="TillringDown"}', value: 1}
          - {labels: '{instance="stuck", alertname="TillringStalled"}', value: 1}
          - {labels: '{instance="paused", alertname="TillringPaused"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringUnhealthy"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringSourceFailing"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringSinkFailing"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringSliceMissing"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringNoLeader"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringReplicaLost"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringFallingBehind"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringRejecting"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringSinkBehind"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringWorkersRestarting"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringMemoryOverBudget"}', value: 1}
          - {labels: '{instance="ill", alertname="TillringClocksDrifting"}', value: 1}
