apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headgate
spec:
  replicas: 3
  serviceName: headgate-peers
  # A pod whose journal is full is not ready, and must not keep others from starting.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  # A pod that could not drain in time leaves acked records on its volume.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Retain, whenDeleted: Retain}
  selector:
    matchLabels: {app.kubernetes.io/name: headgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: headgate}
    spec:
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: headgate}
      containers:
        - name: headgate
          image: headgate
          env:
            - {name: HEADGATE_CONFIG, value: /etc/headgate/headgate.yaml}
            - {name: GOMEMLIMIT, value: 1536MiB}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # Commands run in the pod, such as the drain below, send HEADGATE_TOKEN.
            - {name: HEADGATE_TOKEN, valueFrom: {secretKeyRef: {name: headgate, key: admin}}}
            - {name: INGEST_TOKEN, valueFrom: {secretKeyRef: {name: headgate, key: ingest}}}
            - {name: METRICS_TOKEN, valueFrom: {secretKeyRef: {name: headgate, key: metrics}}}
            - {name: PEER_TOKEN, valueFrom: {secretKeyRef: {name: headgate, key: peer}}}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # A pod cannot tell a scale-down from a restart, so it always empties its journal.
            # First it serves on, until balancers have noticed that it is leaving.
            preStop:
              exec: {command: [headgate, drain, --after, 5s]}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/headgate}
            - {name: config, mountPath: /etc/headgate, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: headgate}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: headgate}
