# Two replicas of tillring on Kubernetes; see docs/cluster.md.
#
#   1. Build the image from etc/Containerfile, and load it into the cluster or put its registry in "image" below.
#   2. Set your brokers, topics and sinks in the ConfigMap.
#   3. kubectl create secret generic tillring --from-literal=WEB_TOKEN="$(openssl rand -hex 24)"
#   4. kubectl apply -f kubernetes.yaml
#
# Then: kubectl exec tillring-0 -- tillring doctor -c /etc/tillring/tillring.ini
apiVersion: v1
kind: ConfigMap
metadata:
  name: tillring
data:
  tillring.ini: |
    [pipeline]
    state = /var/lib/tillring/state
    # Of the container's 1Gi.  The rest is page cache for the state.
    memory = 640M
    # With this, a pod with a new volume starts from the latest backup:
    # backup_to = gs://example-backups/tillring
    # backup_credentials = metadata

    [cluster]
    name = retail
    brokers = kafka:9092
    advertise = http://${POD_NAME}.tillring:8480

    [source tills]
    kind = kafka
    brokers = kafka:9092
    topics = sales

    [sink totals]
    kind = kafka
    brokers = kafka:9092
    prefix = totals.

    [web]
    listen = 0.0.0.0:8480
    token = ${WEB_TOKEN}
---
# tillring does not use the Kubernetes API.  On GKE, bind this account to a Google one for BigQuery and gs://.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tillring
automountServiceAccountToken: false
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tillring
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tillring}
---
apiVersion: v1
kind: Service
metadata:
  name: tillring
spec:
  clusterIP: None
  selector: {app: tillring}
  ports:
    - {name: web, port: 8480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tillring
spec:
  serviceName: tillring
  # Replicas survive the loss of a host; they do not share the load.
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tillring}
  template:
    metadata:
      labels: {app: tillring}
    spec:
      serviceAccountName: tillring
      terminationGracePeriodSeconds: 45
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: tillring}
      securityContext:
        runAsNonRoot: true
        runAsUser: 8480
        fsGroup: 8480
        # This profile may forbid io_uring, and tillring then writes with plain calls.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tillring
          image: tillring:0.1.0
          command: [tillring, run, -c, /etc/tillring/tillring.ini]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: tillring}
          ports:
            - {name: web, containerPort: 8480}
          # The worker count follows the CPU limit.  "tillring size" gives both limits for your load.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          # Not /healthz, which also fails while a sink is unreachable: a restart cannot fix that, and would
          # take the dashboard down.
          startupProbe:
            tcpSocket: {port: web}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            tcpSocket: {port: web}
          livenessProbe:
            exec:
              command: [tillring, status, --state, /var/lib/tillring/state]
            periodSeconds: 20
            timeoutSeconds: 15
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tillring}
            - {name: settings, mountPath: /etc/tillring, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: tillring}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        # Block storage, best SSD; never NFS.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
