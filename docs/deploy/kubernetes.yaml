# Plain workers, whose number KEDA sets. PostgreSQL is yours to run. See README.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trawl-worker
spec:
  selector:
    matchLabels:
      app: trawl-worker
  template:
    metadata:
      labels:
        app: trawl-worker
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        # The runtime's own profile forbids the namespaces that Chromium's sandbox is made of.
        seccompProfile:
          type: Unconfined
      containers:
        - name: worker
          image: trawl
          imagePullPolicy: IfNotPresent
          args: [worker, "postgresql://trawl@db.default.svc/crawls#pages", --concurrency, "24"]
          envFrom:
            - secretRef:
                name: trawl # PGPASSWORD, and any tokens
          resources:
            requests:
              cpu: "6"
              memory: 8Gi
            limits:
              memory: 8Gi
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - name: shm
              mountPath: /dev/shm
      volumes:
        - name: shm
          emptyDir:
            medium: Memory
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: trawl-worker
spec:
  scaleTargetRef:
    name: trawl-worker
  minReplicaCount: 0
  maxReplicaCount: 100
  pollingInterval: 10
  cooldownPeriod: 10 # the query gives 0 only once the job is done
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 60
  triggers:
    - type: postgresql
      metadata:
        host: db.default.svc
        port: "5432"
        userName: trawl
        passwordFromEnv: PGPASSWORD
        dbName: crawls
        sslmode: prefer
        query: SELECT sessions FROM "trawl_pages".demand
        # A pod has 24 sessions. Aiming at 20 leaves a fifth more, for the time that pods take to start.
        targetQueryValue: "20"
