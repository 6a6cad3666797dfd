---
# Where reports outlive the pods. Its storage class must let all nodes write at once.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: preflight-reports, namespace: preflight}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
