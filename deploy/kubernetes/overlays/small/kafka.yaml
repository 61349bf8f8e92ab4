apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  selector: {app.kubernetes.io/name: kafka}
  ports:
    - {name: client, port: 9092, targetPort: client}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kafka
spec:
  serviceName: kafka
  selector:
    matchLabels: {app.kubernetes.io/name: kafka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kafka
          image: apache/kafka:4.4.0
          command: [sh, /config/start-kafka.sh]
          env:
            - {name: KAFKA_HEAP_OPTS, value: -Xmx512m}
            - {name: LOG_DIR, value: /tmp}
          ports:
            - {name: client, containerPort: 9092}
          startupProbe:
            tcpSocket: {port: client}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: client}
          readinessProbe:
            tcpSocket: {port: client}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: data, mountPath: /var/lib/kafka/data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: servers}
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
