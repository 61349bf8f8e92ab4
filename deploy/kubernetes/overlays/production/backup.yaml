# Each run replaces the last, which is how erased keys leave the back-up.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {app.kubernetes.io/name: backup, rescind-storage: "true"}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: backup
              image: rescind
              command: [rescind, backup, --cluster, /backup/latest]
              envFrom:
                - configMapRef: {name: rescind}
              env:
                - name: RESCIND_ARCHIVE_KEY
                  valueFrom: {secretKeyRef: {name: rescind-backup, key: archive-key}}
              resources:
                requests: {cpu: 500m, memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: secrets, mountPath: /secrets, readOnly: true}
                - {name: kafka, mountPath: /kafka, readOnly: true}
                - {name: backup, mountPath: /backup}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: secrets
              secret: {secretName: rescind, defaultMode: 288}  # 0440
            - name: kafka
              secret: {secretName: rescind-kafka, defaultMode: 288}
            - name: backup
              persistentVolumeClaim: {claimName: backup}
            - name: tmp  # It holds one partition of the log at a time.
              emptyDir: {sizeLimit: 20Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backup
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
