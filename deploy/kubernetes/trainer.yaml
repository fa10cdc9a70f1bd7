# One training run. Set the image, the arguments and the claim that holds the dataset, then:
# kubectl create -f deploy/kubernetes/trainer.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: earmark-trainer-
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels: {app.kubernetes.io/name: earmark-trainer}
    spec:
      restartPolicy: OnFailure # in the same pod, so that it resumes from its checkpoint
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: registry.example.com/earmark:0.2.0
          args: [train, /data/birds, --name, birds]
          envFrom:
            - secretRef: {name: earmark}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi} # with the CUDA image, add nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: datasets, mountPath: /data, readOnly: true}
            - {name: home, mountPath: /var/lib/earmark}
            - {name: scratch, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: datasets
          persistentVolumeClaim: {claimName: earmark-datasets, readOnly: true}
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
