# promtool test rules tests/deploy/rule_cases.yml
# Cases hold series that must alert, beside look-alikes that must not.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: one worker down, then both
    interval: 1m
    input_series:
      - { series: 'up{job="ctronline", service="a", instance="w1"}', values: 1 0x20 }
      - { series: 'up{job="ctronline", service="a", instance="w2"}', values: 1 0 0 1x7 0x9 }
      - { series: 'up{job="other", service="b"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CtrWorkerDown, exp_alerts: [] }
      - eval_time: 8m
        alertname: CtrWorkerDown
        exp_alerts:
          - exp_labels: { severity: warning, job: ctronline, service: a, instance: w1 }
            exp_annotations: { summary: "Worker w1 does not answer." }
      - { eval_time: 8m, alertname: CtrNoWorkers, exp_alerts: [] }
      - eval_time: 16m
        alertname: CtrNoWorkers
        exp_alerts:
          - exp_labels: { severity: critical, service: a }
            exp_annotations: { summary: "No worker answers. Estimates and drop alerts have stopped." }

  - name: no worker is even discovered
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x10 }
    alert_rule_test:
      - eval_time: 5m
        alertname: CtrNoWorkers
        exp_alerts:
          - exp_labels: { severity: critical, job: ctronline }
            exp_annotations: { summary: "No worker answers. Estimates and drop alerts have stopped." }

  - name: a crash loop, and a single restart
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="ctronline", instance="w1"}', values: 1x4 2x4 3x4 4x4 }
      - { series: 'process_start_time_seconds{job="ctronline", instance="w2"}', values: 1x9 2x9 }
    alert_rule_test:
      - eval_time: 18m
        alertname: CtrWorkerRestarting
        exp_alerts:
          - exp_labels: { severity: warning, job: ctronline, instance: w1 }
            exp_annotations: { summary: "Worker w1 restarted 3 times in 30 minutes." }

  - name: stalled, busy and idle workers
    interval: 1m
    input_series:
      - { series: 'ctronline_consumer_lag{service="a", instance="stalled"}', values: 50x20 }
      - { series: 'ctronline_events_total{service="a", instance="stalled"}', values: 7x20 }
      - { series: 'ctronline_consumer_lag{service="a", instance="busy"}', values: 50x20 }
      - { series: 'ctronline_events_total{service="a", instance="busy"}', values: 0+100x20 }
      - { series: 'ctronline_consumer_lag{service="a", instance="idle"}', values: 0x20 }
      - { series: 'ctronline_events_total{service="a", instance="idle"}', values: 7x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: CtrWorkerStalled
        exp_alerts:
          - exp_labels: { severity: critical, service: a, instance: stalled }
            exp_annotations: { summary: "Worker stalled is making no progress." }

  - name: nobody reads, and a spare worker
    interval: 1m
    input_series:
      - { series: 'up{job="ctronline", service="a", instance="w1"}', values: 1x10 }
      - { series: 'up{job="ctronline", service="b", instance="reading"}', values: 1x10 }
      - { series: 'up{job="ctronline", service="b", instance="spare"}', values: 1x10 }
      - { series: 'ctronline_consumer_lag{service="b", instance="reading"}', values: 0x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: CtrNothingAssigned, exp_alerts: [] }
      - eval_time: 8m
        alertname: CtrNothingAssigned
        exp_alerts:
          - exp_labels: { severity: critical, service: a }
            exp_annotations: { summary: "Workers are running, but none holds a partition." }

  - name: an outage, and a failover
    interval: 1m
    input_series:
      - { series: 'ctronline_failures_total{instance="w1"}', values: 0+3x10 }
      - { series: 'ctronline_failures_total{instance="w2"}', values: 0 0 0 0 0 0 0 9 9 9 9 }
    alert_rule_test:
      - eval_time: 8m
        alertname: CtrStepsFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: w1 }
            exp_annotations: { summary: "Kafka or Redis keeps failing for worker w1." }

  - name: endless rebalances, and a rolling update
    interval: 1m
    input_series:
      - { series: 'ctronline_rewinds_total{instance="w1"}', values: 0+2x40 }
      - { series: 'ctronline_rewinds_total{instance="w2"}', values: 0x19 0+3x8 24x12 }
    alert_rule_test:
      - eval_time: 32m
        alertname: CtrRewindingOften
        exp_alerts:
          - exp_labels: { severity: warning, instance: w1 }
            exp_annotations: { summary: "Worker w1 keeps losing its place in Kafka." }

  - name: posts that fail, and one that did
    interval: 1m
    input_series:
      - { series: 'ctronline_alertmanager_posts_total{instance="w1", result="failed"}', values: 0+30x10 }
      - { series: 'ctronline_alertmanager_posts_total{instance="w2", result="failed"}', values: 0 0 1x8 }
      - { series: 'ctronline_alertmanager_posts_total{instance="w2", result="delivered"}', values: 0+1x10 }
    alert_rule_test:
      - eval_time: 8m
        alertname: CtrAlertPostsFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: w1, result: failed }
            exp_annotations: { summary: "Worker w1 cannot post drop alerts to an Alertmanager." }

  - name: lag that grows, drains or is small
    interval: 1m
    input_series:
      - { series: 'ctronline_consumer_lag{service="grows", instance="w1", partition="0"}', values: 20000+1000x30 }
      - { series: 'ctronline_consumer_lag{service="grows", instance="w2", partition="0"}', values: 20000+1000x30 }
      - { series: 'ctronline_consumer_lag{service="drains", instance="w1", partition="0"}', values: 0x9 900000-10000x20 }
      - { series: 'ctronline_consumer_lag{service="small", instance="w1", partition="0"}', values: 0+10x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: CtrLagGrowing
        exp_alerts:
          - exp_labels: { severity: warning, service: grows }
            exp_annotations: { summary: "50k records are waiting, and the number is rising." }

  - name: feeds that stop, and a restart between daily batches
    interval: 5m
    input_series:
      - { series: 'ctronline_newest_event_timestamp_seconds{service="hourly", interval="hour"}', values: 3600x1000 }
      - { series: 'ctronline_newest_event_timestamp_seconds{service="daily", interval="day"}', values: 3600x1000 }
      - { series: 'ctronline_newest_event_timestamp_seconds{service="restarted", interval="day"}', values: 0x575 172800x11 0x412 }
      - { series: 'ctronline_newest_event_timestamp_seconds{service="live", interval="hour"}', values: 0+300x1000 }
      - { series: 'up{job="ctronline", service="hourly", instance="w1"}', values: 1x1000 }
      - { series: 'up{job="ctronline", service="daily", instance="w1"}', values: 1x1000 }
      - { series: 'up{job="ctronline", service="restarted", instance="w1"}', values: 1x1000 }
      - { series: 'up{job="ctronline", service="live", instance="w1"}', values: 1x1000 }
    alert_rule_test:
      - { eval_time: 6h, alertname: CtrNoFreshEvents, exp_alerts: [] }
      - eval_time: 8h
        alertname: CtrNoFreshEvents
        exp_alerts:
          - exp_labels: { severity: critical, service: hourly }
            exp_annotations: { summary: "No recent event has been accepted, so a drop would go unnoticed." }
      - eval_time: 75h
        alertname: CtrNoFreshEvents
        exp_alerts:
          - exp_labels: { severity: critical, service: hourly }
            exp_annotations: { summary: "No recent event has been accepted, so a drop would go unnoticed." }
          - exp_labels: { severity: critical, service: daily }
            exp_annotations: { summary: "No recent event has been accepted, so a drop would go unnoticed." }

  - name: rejections, repeats and a few strays
    interval: 1m
    input_series:
      - { series: 'ctronline_events_total{service="a", outcome="accepted"}', values: 0+80x40 }
      - { series: 'ctronline_events_total{service="a", outcome="too_late"}', values: 0+15x40 }
      - { series: 'ctronline_events_total{service="a", outcome="malformed"}', values: 0+5x40 }
      - { series: 'ctronline_events_total{service="a", outcome="skipped"}', values: 0+9000x40 }
      - { series: 'ctronline_events_total{service="repeats", outcome="accepted"}', values: 0+100x40 }
      - { series: 'ctronline_events_total{service="repeats", outcome="duplicate"}', values: 0+100x40 }
      - { series: 'ctronline_events_total{service="repeats", outcome="future"}', values: 0+1x40 }
      - { series: 'ctronline_events_total{service="quiet", outcome="malformed"}', values: 0x19 2x20 }
    alert_rule_test:
      - eval_time: 35m
        alertname: CtrManyRejections
        exp_alerts:
          - exp_labels: { severity: warning, service: a }
            exp_annotations: { summary: "20% of events are being rejected." }

  - name: one unreadable state
    interval: 1m
    input_series:
      - { series: 'ctronline_events_total{service="a", outcome="bad_state"}', values: 0x4 1x70 }
      - { series: 'ctronline_events_total{service="b", outcome="bad_state"}', values: 0x75 }
    alert_rule_test:
      - eval_time: 10m
        alertname: CtrStateUnusable
        exp_alerts:
          - exp_labels: { severity: warning, service: a }
            exp_annotations: { summary: "Some ad's stored state cannot be read, and its events are being rejected." }
      - { eval_time: 70m, alertname: CtrStateUnusable, exp_alerts: [] }

  - name: bands that are narrow, right or barely tried
    interval: 1m
    input_series:
      - { series: 'ctronline_buckets_judged_total{service="narrow", band="inside"}', values: 0x9 750x90 }
      - { series: 'ctronline_buckets_judged_total{service="narrow", band="outside"}', values: 0x9 250x90 }
      - { series: 'ctronline_buckets_judged_total{service="right", band="inside"}', values: 0x9 940x90 }
      - { series: 'ctronline_buckets_judged_total{service="right", band="outside"}', values: 0x9 60x90 }
      - { series: 'ctronline_buckets_judged_total{service="few", band="inside"}', values: 0x9 10x90 }
      - { series: 'ctronline_buckets_judged_total{service="few", band="outside"}', values: 0x9 10x90 }
    alert_rule_test:
      - eval_time: 90m
        alertname: CtrBandsMiscalibrated
        exp_alerts:
          - exp_labels: { severity: warning, service: narrow }
            exp_annotations: { summary: "Only 75% of recent buckets lay inside their 95% band." }

  - name: collapsing clouds
    interval: 1m
    input_series:
      - { series: 'ctronline_collapsed_rows_total{service="a"}', values: 0+25x90 }
      - { series: 'ctronline_rows_emitted_total{service="a"}', values: 0+100x90 }
      - { series: 'ctronline_collapsed_rows_total{service="b"}', values: 0+1x90 }
      - { series: 'ctronline_rows_emitted_total{service="b"}', values: 0+100x90 }
    alert_rule_test:
      - eval_time: 80m
        alertname: CtrCloudsCollapsing
        exp_alerts:
          - exp_labels: { severity: warning, service: a }
            exp_annotations: { summary: "The bootstrap engine's cloud collapsed in 25% of rows." }

  - name: groups past the limit
    interval: 1m
    input_series:
      - { series: 'ctronline_groups{service="a", state="left_out"}', values: 7x20 }
      - { series: 'ctronline_groups{service="b", state="left_out"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: CtrTooManyGroups
        exp_alerts:
          - exp_labels: { severity: warning, service: a }
            exp_annotations: { summary: "7 groups are past max_groups, and are not watched." }
