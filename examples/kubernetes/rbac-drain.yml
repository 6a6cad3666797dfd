---
# What drain, resume and a gate's --drain need, for the account `preflight-drain`.
# Recheck needs these rights and those of rbac-test.yml.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: preflight-drain, namespace: preflight}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: preflight-drain}
    rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: preflight-drain}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: preflight-drain}
    subjects:
      - {kind: ServiceAccount, name: preflight-drain, namespace: preflight}
