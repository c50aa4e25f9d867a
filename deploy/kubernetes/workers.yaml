apiVersion: apps/v1
kind: Deployment
metadata:
  name: ctronline-worker
spec:
  # No replicas: scaling.yaml sets them, and each apply would undo that.
  selector:
    matchLabels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: worker }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: worker }
    spec:
      # On SIGTERM a worker finishes its batch, which may wait for Kafka or Redis several times.
      terminationGracePeriodSeconds: 90
      enableServiceLinks: false # A Service named ctronline would otherwise set CTRONLINE_PORT.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: kernels, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
      containers:
        - name: worker
          image: ctronline
          args: [worker, --metrics-host, 0.0.0.0]
          ports:
            - { name: metrics, containerPort: 9108 }
          # A new pod compiles its kernels, for up to 30 s on a free core, and then joins the group.
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 36
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 2Gi }
          envFrom:
            - configMapRef: { name: ctronline-settings }
            - secretRef: { name: ctronline-passwords, optional: true }
          volumeMounts:
            - { name: kernels, mountPath: /var/cache/ctronline }
            - { name: tmp, mountPath: /tmp }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ctronline-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: worker }
