# A minimal registration manifest: cluster-scoped and namespaced kinds, a Secret, and the agent Deployment.
---
apiVersion: v1
kind: Namespace
metadata: {name: cattle-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cattle, namespace: cattle-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cattle-admin-binding, namespace: cattle-system}
subjects: [{kind: ServiceAccount, name: cattle, namespace: cattle-system}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
---
apiVersion: v1
kind: Secret
metadata: {name: cattle-credentials, namespace: cattle-system}
stringData: {token: $TOKEN}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cattle-cluster-agent, namespace: cattle-system}
spec:
  replicas: $REPLICAS
  selector: {matchLabels: {app: cattle-cluster-agent}}
  template:
    metadata: {labels: {app: cattle-cluster-agent}}
    spec:
      containers: [{name: cluster-register, image: rancher-agent}]
