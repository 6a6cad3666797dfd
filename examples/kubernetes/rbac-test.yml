---
# What testing a fleet needs, for the account `preflight` in the namespace `preflight`.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: preflight, namespace: preflight}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: preflight-test, namespace: preflight}
    rules:
      - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete, deletecollection]}
      - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
      - {apiGroups: [""], resources: [events], verbs: [list]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: preflight-test, namespace: preflight}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: preflight-test}
    subjects:
      - {kind: ServiceAccount, name: preflight, namespace: preflight}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: preflight-test}
    rules:
      - {apiGroups: [""], resources: [nodes], verbs: [list]}
      - {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes], verbs: [get]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: preflight-test}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: preflight-test}
    subjects:
      - {kind: ServiceAccount, name: preflight, namespace: preflight}
  # With this class our pods go through the scheduler. Without it they are bound straight to their nodes.
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: gpufleet-preflight}
    value: 0
    preemptionPolicy: Never
    description: Test pods, which evict nobody.
