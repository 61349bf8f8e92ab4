# Nothing comes in or goes out but DNS, and what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: router
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: router}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {rescind-client: "true"}}
        - podSelector: {matchLabels: {app.kubernetes.io/name: replay}}
      ports: [{port: 8750}]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}
      ports: [{port: 8750}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gateway}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: router}}
      ports: [{port: 8750}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: replay
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: replay}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: router}}
      ports: [{port: 8750}]
    - ports: [{port: 9092}, {port: 9093}]
---
# The base does not know where Kafka and Cassandra are. Add `to` in your overlay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: storage
spec:
  podSelector:
    matchLabels: {rescind-storage: "true"}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 9092}, {port: 9093}, {port: 9042}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {rescind-monitoring: "true"}}
      ports: [{port: 9464}, {port: 8421}]
