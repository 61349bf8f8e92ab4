apiVersion: apps/v1
kind: Deployment
metadata:
  name: replay
spec:
  # There may be no spare GPU to start a new pod on before an old one ends.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: replay
          env:
            - {name: DEVICE, value: cuda}
            - {name: CACHE_MIB, value: "8192"}
          resources:
            requests: {memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
