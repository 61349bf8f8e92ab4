# Production, with replay workers in front of vLLM on a GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rescind

resources: [../production, vllm.yaml]

# Name the model as your agents do, with the parsers that vLLM lists for it.
configMapGenerator:
  - name: vllm
    literals:
      - MODEL=Qwen/Qwen3-8B
      - TOOL_CALL_PARSER=hermes
      - REASONING_PARSER=qwen3

images:
  - {name: rescind, newTag: 0.1.0}

patches:
  - path: replay.patch.yaml
  - path: autoscaler.patch.yaml
