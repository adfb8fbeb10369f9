apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wordcount
spec:
  maxUnavailable: 1
  # A worker that cannot join must not hold up the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: wordcount
