# Creates or upgrades the topics and tables. Other pods restart until it has.
apiVersion: batch/v1
kind: Job
metadata:
  name: setup
spec:
  backoffLimit: 12
  # A Job cannot be changed, so it has to be gone before the next apply.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {app.kubernetes.io/name: setup}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: setup
          image: rescind
          command: [rescind, cluster, setup]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 256Mi}
