# One campaign over eight pods. Each leaves its report and its scripts on the claim; in a pod
# that mounts it, "csisim merge /results/shard-*.json" judges the whole.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: csisim-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: csisim-campaign
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      # An evicted shard exits with 3, and is run again.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # A shard that has reached a verdict would only reach it again.
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: csisim
          # Your own image, with a shell and csisim on its PATH.
          image: csisim:local
          command:
            - sh
            - -c
            - >-
              exec csisim explore generated --seed 1 --runs 100000 --jobs 2
              --shard $JOB_COMPLETION_INDEX/8 --out /results/shard-$JOB_COMPLETION_INDEX
              --json > /results/shard-$JOB_COMPLETION_INDEX.json
          # With no CPU limit, csisim would start a worker for each core of the node. So --jobs matches the request.
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: csisim-results
