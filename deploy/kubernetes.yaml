# All that the kubernetes backend needs, in one namespace. Apply it with: kubectl apply -n NAMESPACE -f kubernetes.yaml
# The account is for the process that runs Guesthouse. Sandboxes do not run under it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: guesthouse
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: guesthouse
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, deletecollection]
  # A WebSocket opens with a GET, and newer clusters ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # For `persistent`, and to list sandboxes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, deletecollection]
  # Not needed where every environment has `network: true`.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: guesthouse
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: guesthouse
subjects:
  - kind: ServiceAccount
    name: guesthouse
