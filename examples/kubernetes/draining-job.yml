---
# As gated-job.yml, but the gate taints a bad node, and the Job then starts all its pods again on other nodes.
# It needs rbac-drain.yml. Only the gate's container gets the account's token.
apiVersion: batch/v1
kind: Job
metadata: {name: train-draining, namespace: preflight}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      # The gate has tainted a node. Ignore means that the pod is replaced, and that this counts against no limit.
      - action: Ignore
        onExitCodes: {containerName: preflight, operator: In, values: [4]}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: preflight-drain
      automountServiceAccountToken: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      initContainers:
        - name: preflight
          image: &image registry.example.com/training:1
          command: [python3, /preflight/preflight.pyz, --report-dir=/reports, --env-dir=/nccl, --drain]
          args: [--settings=/preflight/settings.yml]
          env:
            - {name: NNODES, value: "3"}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
          resources: &resources
            limits: {nvidia.com/gpu: 8}
          securityContext: &rights
            capabilities: {add: [IPC_LOCK]}
          volumeMounts:
            - {name: preflight, mountPath: /preflight}
            - {name: reports, mountPath: /reports}
            - {name: nccl, mountPath: /nccl}
            - {name: shm, mountPath: /dev/shm}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: train
          image: *image
          command: [sh, -c, ". /nccl/nccl-*.env && exec python3 -c 'print(\"training\")'"]
          resources: *resources
          securityContext: *rights
          volumeMounts:
            - {name: nccl, mountPath: /nccl}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: preflight, configMap: {name: preflight}}
        - {name: reports, persistentVolumeClaim: {claimName: preflight-reports}}
        - {name: nccl, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
