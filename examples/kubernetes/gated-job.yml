---
# A job that starts only on nodes that have passed together. Its pods have no rights, and no token.
# Put in your image, resources and command. `completions`, `parallelism` and NNODES are the number of nodes.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: preflight}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 0  # a pod that fails does not take the others, and their logs, with it
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      initContainers:
        - name: preflight
          image: &image registry.example.com/training:1
          command: [python3, /preflight/preflight.pyz, --report-dir=/reports, --env-dir=/nccl]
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
