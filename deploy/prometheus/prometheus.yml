global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules and the dashboard need this job name and both labels.
  - job_name: ctronline
    static_configs:
      - targets: ["worker-1:9108", "worker-2:9108"]
        labels:
          service: ctr # The workers' prefix, which their own alerts carry under the same name.
          interval: day
