# The service's own health. Drops in CTR are not rules: the workers post those to Alertmanager.
# docs/deployment.md says what to do about each alert.
groups:
  - name: ctronline-workers
    rules:
      - alert: CtrNoWorkers
        expr: max by (service) (up{job="ctronline"}) == 0 or absent(up{job="ctronline"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No worker answers. Estimates and drop alerts have stopped.

      - alert: CtrWorkerDown
        expr: up{job="ctronline"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} does not answer.

      - alert: CtrWorkerRestarting
        expr: changes(process_start_time_seconds{job="ctronline"}[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} restarted {{ $value }} times in 30 minutes.

      - alert: CtrWorkerStalled
        expr: |
          sum by (service, instance) (ctronline_consumer_lag) > 0
          and sum by (service, instance) (rate(ctronline_events_total[5m])) == 0
          or max by (service, instance) (time() - ctronline_last_progress_timestamp_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Worker {{ $labels.instance }} is making no progress.

      # A worker reports lag, even of 0, for each partition that it holds.
      - alert: CtrNothingAssigned
        expr: max by (service) (up{job="ctronline"}) == 1 unless count by (service) (ctronline_consumer_lag)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Workers are running, but none holds a partition.

      - alert: CtrStepsFailing
        expr: increase(ctronline_failures_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Kafka or Redis keeps failing for worker {{ $labels.instance }}.

      - alert: CtrRewindingOften
        expr: increase(ctronline_rewinds_total[15m]) > 15
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} keeps losing its place in Kafka.

      - alert: CtrAlertPostsFailing
        expr: increase(ctronline_alertmanager_posts_total{result="failed"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Worker {{ $labels.instance }} cannot post drop alerts to an Alertmanager.

  - name: ctronline-events
    rules:
      # During a rebalance, two workers may report one partition.
      - record: service:ctronline_consumer_lag:sum
        expr: sum by (service) (max by (service, partition) (ctronline_consumer_lag))

      - alert: CtrLagGrowing
        expr: service:ctronline_consumer_lag:sum > 10000 and deriv(service:ctronline_consumer_lag:sum[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} records are waiting, and the number is rising."

      # Past these ages a drop pages nobody. The gauge is 0 after a restart, so earlier workers' values count too.
      - alert: CtrNoFreshEvents
        expr: |
          (
            time() - max by (service) (max_over_time(ctronline_newest_event_timestamp_seconds{interval="hour"}[6h])) > 6 * 3600
            or
            time() - max by (service) (max_over_time(ctronline_newest_event_timestamp_seconds{interval!="hour"}[3d])) > 3 * 86400
          )
          and on (service) up{job="ctronline"}
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: No recent event has been accepted, so a drop would go unnoticed.

      - record: service:ctronline_rejected_events:increase30m
        expr: sum by (service) (increase(ctronline_events_total{outcome!~"accepted|duplicate|skipped"}[30m]))

      - alert: CtrManyRejections
        expr: |
          (service:ctronline_rejected_events:increase30m >= 10)
          / sum by (service) (increase(ctronline_events_total{outcome!~"duplicate|skipped"}[30m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of events are being rejected."

      - alert: CtrStateUnusable
        expr: sum by (service) (increase(ctronline_events_total{outcome="bad_state"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some ad's stored state cannot be read, and its events are being rejected.

      - alert: CtrTooManyGroups
        expr: max by (service) (ctronline_groups{state="left_out"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} groups are past max_groups, and are not watched."

  # Two days always hold a daily batch.
  - name: ctronline-model
    rules:
      # There is no upper limit: with few clicks a band rightly holds more than 95%.
      - alert: CtrBandsMiscalibrated
        expr: |
          sum by (service) (increase(ctronline_buckets_judged_total{band="inside"}[2d]))
          / (sum by (service) (increase(ctronline_buckets_judged_total[2d])) >= 200) < 0.85
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Only {{ $value | humanizePercentage }} of recent buckets lay inside their 95% band.

      - alert: CtrCloudsCollapsing
        expr: |
          sum by (service) (increase(ctronline_collapsed_rows_total[2d]))
          / sum by (service) (increase(ctronline_rows_emitted_total[2d])) > 0.05
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The bootstrap engine's cloud collapsed in {{ $value | humanizePercentage }} of rows.
