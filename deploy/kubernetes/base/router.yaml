# The address that clients use. It sends each space to one gateway.
apiVersion: v1
kind: Service
metadata:
  name: rescind
spec:
  selector: {app.kubernetes.io/name: router}
  ports:
    - {name: http, port: 8750, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: router}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 50
      containers:
        - name: router
          image: haproxy:3.2-alpine
          command: [haproxy, -W, -db, -f, /config/haproxy.cfg]
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: GATEWAYS, value: gateways.$(NAMESPACE).svc.cluster.local}
            # Not the pod's address alone, because `kubectl port-forward` arrives on loopback.
            - {name: BIND, value: 0.0.0.0}
          ports:
            - {name: http, containerPort: 8750}
            - {name: metrics, containerPort: 9464}
          lifecycle:
            # Until the Service has forgotten it. The image's stop signal then lets requests finish.
            preStop: {sleep: {seconds: 5}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: router}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: router}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: router
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: router}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
