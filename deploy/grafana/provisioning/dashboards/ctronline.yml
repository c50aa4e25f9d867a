apiVersion: 1
providers:
  - name: ctronline
    type: file
    options: { path: /etc/grafana/dashboards }
