# Two HAProxies that route alike, behind the address that clients use.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiln-balancer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: kiln-balancer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kiln-balancer}
    spec:
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kiln-balancer}
      containers:
        - name: haproxy
          image: haproxy:2.6
          env:
            - {name: KILN_KUBERNETES, value: "1"}
          ports:
            - {name: grpc, containerPort: 7433}
            - {name: monitoring, containerPort: 7410}
          readinessProbe:
            httpGet: {path: /health, port: monitoring}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: monitoring}
            timeoutSeconds: 5
          lifecycle:
            # It must accept connections until the Service has stopped sending them.
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /usr/local/etc/haproxy, readOnly: true}
            - {name: tls, mountPath: /etc/kiln/tls, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: kiln-balancer}
        - name: tls
          secret:
            secretName: kiln-tls
            items:
              - {key: tls.crt, path: kiln.pem}
              - {key: tls.key, path: kiln.pem.key}
---
apiVersion: v1
kind: Service
metadata:
  name: kiln
spec:
  selector: {app.kubernetes.io/name: kiln-balancer}
  ports:
    - {name: grpc, port: 7433}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kiln-balancer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kiln-balancer}
