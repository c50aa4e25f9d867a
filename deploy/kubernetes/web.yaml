apiVersion: apps/v1
kind: Deployment
metadata:
  name: ctronline-web
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: web }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: web }
    spec:
      enableServiceLinks: false # A Service named ctronline would otherwise set CTRONLINE_PORT.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: kernels, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
      containers:
        - name: web
          image: ctronline
          args: [serve, --host, 0.0.0.0]
          env:
            - name: CTRONLINE_TOKEN
              valueFrom:
                secretKeyRef: { name: ctronline-token, key: token }
          ports:
            - { name: http, containerPort: 8050 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 36
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            preStop: # Requests keep coming until the Service has dropped this pod.
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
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
apiVersion: v1
kind: Service
metadata:
  name: ctronline-web
spec:
  selector: { app.kubernetes.io/name: ctronline, app.kubernetes.io/component: web }
  ports:
    - { name: http, port: 8050, targetPort: http }
