# Three of everything, spread over zones, with three copies of the data, TLS and passwords to both
# servers, and an hourly back-up. Lay your own addresses and images over it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rescind

resources: [../../base, backup.yaml]

configMapGenerator:
  - name: rescind
    behavior: merge
    literals:
      - SPACES_MIB=2048
      - RESCIND_REPLICAS=3
      - RESCIND_PARTITIONS=32
      - RESCIND_KAFKA=kafka:9093
      - RESCIND_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - RESCIND_KAFKA_CA_FILE=/kafka/ca.pem
      - RESCIND_KAFKA_USERNAME_FILE=/kafka/username
      - RESCIND_KAFKA_PASSWORD_FILE=/kafka/password
      - RESCIND_CASSANDRA_TLS=true
      - RESCIND_CASSANDRA_CA_FILE=/secrets/cassandra-ca.pem
      - RESCIND_CASSANDRA_USERNAME_FILE=/secrets/cassandra-username
      - RESCIND_CASSANDRA_PASSWORD_FILE=/secrets/cassandra-password

images:
  - {name: rescind, newTag: 0.1.0}

patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 3}
  # One for each partition.
  - target: {kind: HorizontalPodAutoscaler, name: processor}
    patch: |
      - {op: replace, path: /spec/maxReplicas, value: 32}
  - target: {kind: StatefulSet, name: gateway}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 4Gi}}
  - target: {kind: Deployment, name: processor}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 4Gi}}
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - topologyKey: topology.kubernetes.io/zone
            maxSkew: 1
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {}
            matchLabelKeys: [app.kubernetes.io/name]
          - topologyKey: kubernetes.io/hostname
            maxSkew: 1
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {}
            matchLabelKeys: [app.kubernetes.io/name]
