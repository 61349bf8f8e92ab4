# Gateways own no data. They are a StatefulSet for their names alone: every router hashes a space
# to the same name, and a gateway that restarts gets its own spaces back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  serviceName: gateways
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # The drain, then a whole deadline for the last request.
      terminationGracePeriodSeconds: 50
      containers:
        - name: gateway
          image: rescind
          command: [rescind, serve]
          args:
            - --cluster
            - --auth
            - --host=$(POD_IP)
            - --port=8750
            - --metrics=$(POD_IP):9464
            - --drain-seconds=10
            # Keep it at half of the memory limit. The rest is for Python and for requests.
            - --spaces-mib=$(SPACES_MIB)
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 8750}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateways
spec:
  clusterIP: None
  # Routers check readiness themselves, which is quicker than waiting for DNS.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: gateway}
  ports:
    - {name: http, port: 8750, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: gateway}
  minReplicas: 2
  maxReplicas: 24
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # Spaces that move have to be loaded again, so shrink slowly.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
