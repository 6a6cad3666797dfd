---
# As draining-job.yml, for a JobSet. When the training itself fails, all pods start again, and the gate tests again.
# NNODES is the number of pods in all of its Jobs together.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train, namespace: preflight}
spec:
  failurePolicy:
    maxRestarts: 3
    restartStrategy: BlockingRecreate
    rules:
      - name: aBadNodeWasTainted
        action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureReasons: [PodFailurePolicy]
        onJobFailureMessagePatterns: ["exit code 4 "]
      - name: otherNodesWouldNotHelp
        action: FailJobSet
        onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
    - name: workers
      replicas: 3
      template:
        spec:
          completions: 1
          parallelism: 1
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - action: FailJob
                onExitCodes: {containerName: preflight, operator: In, values: [1, 4]}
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
                    # JobSet gives these only as labels. With a Job's own UID, its pods would not meet the others.
                    - name: JOB_UID
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"}}
                    - name: JOB_GLOBAL_INDEX
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-global-index']"}}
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
