# Production, with a GPU for each replay worker.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rescind

resources: [../production]

patches:
  - path: replay.patch.yaml
  - path: autoscaler.patch.yaml
