# Rescind against a Kafka and a Cassandra that exist. It refers to Secrets and makes none:
# see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rescind

labels:
  - pairs: {app.kubernetes.io/part-of: rescind}
    includeTemplates: true

resources:
  - namespace.yaml
  - setup.yaml
  - gateway.yaml
  - router.yaml
  - processor.yaml
  - replay.yaml
  - network.yaml

configMapGenerator:
  - name: rescind
    literals:
      - RESCIND_LOG=json
      - RESCIND_KAFKA=kafka:9092
      - RESCIND_CASSANDRA=cassandra:9042
      - RESCIND_MASTER_KEY_FILE=/secrets/master-key
      - SPACES_MIB=512
  - name: router
    files: [haproxy.cfg]

images:
  - {name: rescind, newTag: 0.1.0}
  - {name: rescind-worker, newTag: 0.1.0}

patches:
  - path: hardening.patch.yaml
    target: {kind: Deployment|StatefulSet|Job}
  - path: storage.patch.yaml
    target: {kind: Deployment|StatefulSet|Job, name: setup|gateway|processor}
