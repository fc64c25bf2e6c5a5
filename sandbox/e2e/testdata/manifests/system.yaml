# The cluster DNS, and a DaemonSet.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: dns}}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    metadata: {labels: {k8s-app: dns}}
    spec:
      priorityClassName: system-cluster-critical
      containers: [{name: server, image: dns}, {name: cache, image: dns-cache}]
---
apiVersion: v1
kind: Service
metadata: {name: dns, namespace: kube-system}
spec:
  selector: {k8s-app: dns}
  ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: dns, namespace: kube-system}
spec: {maxUnavailable: 1, selector: {matchLabels: {k8s-app: dns}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: logs}}
  template:
    metadata: {labels: {k8s-app: logs}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: log-agent}]
