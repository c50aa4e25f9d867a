# Until a receiver is given a destination, alerts show only on Alertmanager's page. For example:
#   - name: ad-operations
#     slack_configs: [{ api_url_file: /run/secrets/slack, channel: "#ads", send_resolved: true }]
receivers:
  - name: ad-operations # Incidents of ads and groups.
  - name: platform # The service's own health.

# Alerts are told apart by name, since an ad's own labels may be called anything else, `severity` included.
route:
  receiver: platform
  group_by: [alertname, service]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: ['alertname="CtrFleetDrop"']
      receiver: ad-operations
    - matchers: ['alertname=~"CtrGroupDrop|CtrVolumeDrop"']
      receiver: ad-operations
      group_by: [alertname, service, group]
      group_wait: 1m
      repeat_interval: 24h
    - matchers: ['alertname="CtrDrop"']
      receiver: ad-operations
      group_wait: 3m # The first ads of a broken tracker wait here for their group's alert.
      group_interval: 15m
      repeat_interval: 24h
    - matchers: ['alertname=~"CtrSpike|CtrGroupSpike|CtrMixShift"']
      receiver: ad-operations
      group_wait: 2m
      group_interval: 1h
      repeat_interval: 24h

inhibit_rules:
  - source_matchers: ['alertname="CtrFleetDrop"']
    target_matchers: ['alertname=~"CtrDrop|CtrGroupDrop"']
    equal: [service]
  - source_matchers: ['alertname="CtrNoWorkers"']
    target_matchers: ['alertname=~"CtrWorkerDown|CtrNoFreshEvents"']
    equal: [service]
  - source_matchers: ['alertname="CtrStepsFailing"']
    target_matchers: ['alertname=~"CtrWorkerStalled|CtrNothingAssigned|CtrRewindingOften|CtrLagGrowing"']
    equal: [service]
