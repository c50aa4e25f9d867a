# kubectl apply -k deploy/kubernetes. Kafka and Redis are yours to provide. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ctronline

resources:
  - workers.yaml
  - web.yaml
  - scaling.yaml # Needs KEDA.
  - monitoring.yaml # Needs the Prometheus Operator.

images:
  - name: ctronline
    newName: registry.example.com/ctronline
    newTag: 0.1.0

# Its name carries a hash, so a changed setting rolls the pods.
configMapGenerator:
  - name: ctronline-settings
    literals:
      - CTRONLINE_KAFKA=kafka.kafka.svc:9092
      - CTRONLINE_REDIS=redis://redis.redis.svc:6379
      - CTRONLINE_ALERTMANAGER=http://alertmanager-operated.monitoring.svc:9093
      - CTRONLINE_PREFIX=ctr
      - CTRONLINE_INTERVAL=day
      - CTRONLINE_PARTITIONS=12
