apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ctronline-worker
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: worker }
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings: # What the rules and the dashboard expect. `service` is the workers' prefix.
        - { targetLabel: job, replacement: ctronline }
        - { targetLabel: service, replacement: ctr }
        - { targetLabel: interval, replacement: day }
        - { targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
