apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: vllm}
  # There may be no spare GPU to start a new pod on before an old one ends.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vllm, app.kubernetes.io/part-of: rescind}
    spec:
      automountServiceAccountToken: false
      # Otherwise the Service below would set VLLM_PORT, which vLLM reads as its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.27.1
          command: [vllm, serve]
          args:
            - $(MODEL)
            - --enable-prefix-caching
            - --enable-prompt-tokens-details
            - --enable-auto-tool-choice
            - --tool-call-parser=$(TOOL_CALL_PARSER)
            - --reasoning-parser=$(REASONING_PARSER)
          envFrom:
            - configMapRef: {name: vllm}
          env:
            # For a model that needs a token.
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: rescind-hub, key: token, optional: true}}
            # The same tokens warm or cold and in any batch, as a twin needs. It costs some speed.
            - {name: VLLM_BATCH_INVARIANT, value: "1"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
            # Weights and compiled kernels go under HOME. PyTorch asks for the user's name.
            - {name: HOME, value: /tmp}
            - {name: USER, value: rescind}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 64Gi}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: {app.kubernetes.io/name: vllm}
  # With several replicas, a worker keeps to the one that has its sessions' caches.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Only workers may ask it. It may fetch its weights: add `to` in your overlay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vllm
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: vllm}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: replay}}
      ports: [{port: 8000}]
  egress:
    - ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: replay-to-vllm
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: replay}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: vllm}}
      ports: [{port: 8000}]
