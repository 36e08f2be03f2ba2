# The daemons. Each keeps its name and its disk, so it comes back to the models that it had.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kilnd
spec:
  # ../haproxy.cfg has a line for each.
  replicas: 3
  serviceName: kilnd
  podManagementPolicy: Parallel
  # Time for the balancers to find a new pod, before the next one stops.
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: kilnd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kilnd}
    spec:
      # Running compiles get this long. Those that are cut off start again on another node.
      terminationGracePeriodSeconds: 300
      # The pod's first process then reaps what a cancelled C compiler leaves.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7433
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kilnd}
      containers:
        - name: kilnd
          image: kiln
          args: [--config, /etc/kiln/settings/kilnd.conf]
          envFrom:
            - secretRef: {name: kiln-bucket}
          ports:
            - {name: grpc, containerPort: 7433}
            - {name: metrics, containerPort: 7434}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/kiln}
            - {name: settings, mountPath: /etc/kiln/settings, readOnly: true}
            - {name: tokens, mountPath: /etc/kiln/tokens, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: kilnd}
        - name: tokens
          secret: {secretName: kiln-tokens}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 60Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: kilnd
spec:
  clusterIP: None
  # The balancers check health themselves, and a name must last while its pod drains.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kilnd}
  ports:
    - {name: grpc, port: 7433}
    - {name: metrics, port: 7434}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kilnd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kilnd}
