# What a pod needs to reach Kafka and Cassandra and to read the vault.
- {op: add, path: /spec/template/metadata/labels/rescind-storage, value: "true"}
- op: add
  path: /spec/template/spec/containers/0/envFrom
  value:
    - configMapRef: {name: rescind}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value:
    - {name: secrets, mountPath: /secrets, readOnly: true}
    - {name: kafka, mountPath: /kafka, readOnly: true}
    - {name: tmp, mountPath: /tmp}
- op: add
  path: /spec/template/spec/volumes
  value:
    - name: secrets
      secret: {secretName: rescind, defaultMode: 288}  # 0440
    - name: kafka
      secret: {secretName: rescind-kafka, defaultMode: 288, optional: true}
    - name: tmp
      emptyDir: {sizeLimit: 20Gi}
