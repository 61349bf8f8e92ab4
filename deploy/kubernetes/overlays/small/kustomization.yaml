# One of everything, with its own Kafka and Cassandra. There is one copy of the data, synced before
# each write is answered: it survives a restart, and not the loss of a disk.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rescind

resources: [../../base, kafka.yaml, cassandra.yaml, network.yaml]

configMapGenerator:
  - name: rescind
    behavior: merge
    literals: [RESCIND_REPLICAS=1, RESCIND_PARTITIONS=4]
  - name: servers
    files: [config/server.properties, config/start-kafka.sh, config/cassandra.yaml]

patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 2}
