# Set the image to your build of the Dockerfile, then:
#   kubectl create configmap iou-batch-nightly --from-file=job.toml
#   kubectl create secret generic iou-batch-nightly --from-env-file=secrets.env
#   kubectl apply -f cronjob.yaml
# secrets.env holds the AWS_ variables, and IOU_BATCH_WEBHOOK_URL if you want one.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: iou-batch-nightly
spec:
  schedule: "30 4 * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 21600
      # A retry resumes after a crash or a storage fault. It mends neither bad input nor a gate.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { operator: In, values: [2, 3] }
          - action: Ignore
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: iou-batch
              image: iou-batch:latest
              args: [run, /etc/iou-batch/job.toml, --date, yesterday, --log-format, json]
              envFrom:
                - secretRef: { name: iou-batch-nightly, optional: true }
              resources:
                requests: { cpu: "2", memory: 2Gi }
                limits: { cpu: "2", memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: job, mountPath: /etc/iou-batch, readOnly: true }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - { name: job, configMap: { name: iou-batch-nightly } }
            - { name: tmp, emptyDir: {} }
