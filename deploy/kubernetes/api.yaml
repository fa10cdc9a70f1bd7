apiVersion: apps/v1
kind: Deployment
metadata:
  name: earmark
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: earmark}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: earmark}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would fill the environment with EARMARK_* variables
      terminationGracePeriodSeconds: 315 # the pause below, then EARMARK_DRAIN_SECONDS
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: earmark}
      containers:
        - name: api
          image: earmark
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: earmark}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi} # a worker for each core that has a GiB
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop: # keeps serving until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/earmark}
            - {name: uploads, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: uploads, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: earmark
spec:
  selector: {app.kubernetes.io/name: earmark}
  ports:
    - {name: http, port: 8000, targetPort: http}
