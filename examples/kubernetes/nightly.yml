---
# Tests the idle nodes each night, with the pod of gated-job.yml. Containerfile builds its image.
apiVersion: batch/v1
kind: CronJob
metadata: {name: preflight, namespace: preflight}
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: preflight
          containers:
            - name: preflight
              image: registry.example.com/preflight:1
              command:
                - ansible-playbook
                - gpufleet.preflight.kubernetes
                - --extra-vars=@/preflight/settings.yml
                - --extra-vars=preflight_pod_template=/preflight/gated-job.yml
                - --extra-vars=preflight_report_dir=/reports/nightly preflight_baseline=auto preflight_keep=60
              volumeMounts:
                - {name: preflight, mountPath: /preflight}
                - {name: reports, mountPath: /reports}
          volumes:
            - {name: preflight, configMap: {name: preflight}}
            - {name: reports, persistentVolumeClaim: {claimName: preflight-reports}}
