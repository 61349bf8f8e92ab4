apiVersion: v1
kind: Service
metadata:
  name: cassandra
spec:
  selector: {app.kubernetes.io/name: cassandra}
  ports:
    - {name: client, port: 9042, targetPort: client}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cassandra
spec:
  serviceName: cassandra
  selector:
    matchLabels: {app.kubernetes.io/name: cassandra}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cassandra}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cassandra
          image: cassandra:5.0.9
          command: [cassandra, -f, "-Dcassandra.config=file:///config/cassandra.yaml"]
          env:
            - {name: MAX_HEAP_SIZE, value: 1G}
            - {name: CASSANDRA_LOG_DIR, value: /tmp}
          ports:
            - {name: client, containerPort: 9042}
          startupProbe:
            tcpSocket: {port: client}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: client}
          readinessProbe:
            tcpSocket: {port: client}
          resources:
            requests: {cpu: 500m, memory: 2560Mi}
            limits: {memory: 2560Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: data, mountPath: /var/lib/cassandra}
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
