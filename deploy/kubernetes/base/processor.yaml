# Processors share the log's partitions. More of them than partitions stand idle.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: processor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: processor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: processor}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8421"}
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: processor
          image: rescind
          command: [rescind, process]
          args: [--host=$(POD_IP), --port=8421]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: 8421}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: processor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: processor}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: processor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: processor}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
