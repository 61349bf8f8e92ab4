# Workers rebuild tainted sessions. They have an operator's token, and no master key.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: replay
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: replay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: replay}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      containers:
        - name: replay
          image: rescind-worker
          command: [rescind, replay]
          args:
            - --follow
            - --all-spaces
            - --kafka
            - --model=/model
            - --device=$(DEVICE)
            - --cache-mib=$(CACHE_MIB)
            - --metrics=$(POD_IP):9464
          envFrom:
            - configMapRef: {name: rescind}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: DEVICE, value: cpu}
            - {name: CACHE_MIB, value: "1024"}
            - {name: OMP_NUM_THREADS, value: "2"}
            - {name: RESCIND_LEDGER, value: "http://rescind:8750"}
            - name: RESCIND_TOKEN
              valueFrom: {secretKeyRef: {name: rescind-worker, key: token}}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: kafka, mountPath: /kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: kafka
          secret: {secretName: rescind-kafka, defaultMode: 288, optional: true}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: replay
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: replay}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: replay
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: replay}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
