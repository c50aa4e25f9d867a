# KEDA reads the lag from Kafka, so scaling works even when no worker can report it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ctronline-worker
spec:
  scaleTargetRef: { name: ctronline-worker }
  minReplicaCount: 2 # Never 0: open alerts lapse unless a worker refreshes them.
  maxReplicaCount: 12 # The number of partitions.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: # Each change costs a rebalance, and a short burst is over before a new pod has compiled.
        scaleUp: { stabilizationWindowSeconds: 120 }
        scaleDown: { stabilizationWindowSeconds: 900 }
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        topic: ctr.events
        consumerGroup: ctr
        lagThreshold: "100000" # Records for each worker: five full batches.
        offsetResetPolicy: earliest
