# These servers ask for no password, so only Rescind's own pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: servers
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [kafka, cassandra]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {rescind-storage: "true"}}
        - podSelector: {matchLabels: {app.kubernetes.io/name: kafka}}
      ports: [{port: 9092}, {port: 9042}]
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: replay}}
      ports: [{port: 9092}]
  # A broker calls itself at the address that it advertises.
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: kafka}}
      ports: [{port: 9092}]
