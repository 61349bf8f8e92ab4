# These workers hold no model, so the service's image will do. They restart until vLLM is ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: replay
spec:
  template:
    spec:
      containers:
        - name: replay
          image: rescind
          args:
            - --follow
            - --all-spaces
            - --kafka
            - --endpoint=http://vllm:8000/v1
            - --api=vllm
            - --batch=32
            - --metrics=$(POD_IP):9464
          env:
            - {name: DEVICE, $patch: delete}
            - {name: CACHE_MIB, $patch: delete}
            - {name: OMP_NUM_THREADS, $patch: delete}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
