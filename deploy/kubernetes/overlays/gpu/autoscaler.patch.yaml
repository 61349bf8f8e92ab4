# These workers mostly wait, so scale them by the sessions that do. This needs an adapter that
# serves the recording rule of deploy/prometheus/rules.yaml as an external metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: replay
spec:
  minReplicas: 1
  metrics:
    - type: External
      external:
        metric: {name: "rescind:tainted_sessions"}
        target: {type: AverageValue, averageValue: "16"}
