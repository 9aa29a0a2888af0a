# Stateless replicas of the proxy in front of a RabbitMQ or NATS cluster.
# Set the image and --allowed-brokers to your own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: godwit-broker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: godwit-broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: godwit-broker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "50051"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the preStop pause and --drain-timeout together.
      terminationGracePeriodSeconds: 35
      containers:
        - name: godwit-broker
          image: godwit-broker:latest
          imagePullPolicy: IfNotPresent
          args:
            - --bind=0.0.0.0
            # An embedded broker in each replica would split every queue.
            - --data-dir=
            - --allowed-brokers=rabbitmq.messaging.svc,nats.messaging.svc
            - --nats-replicas=3
            - --drain-timeout=25s
            # To trace, set --otel-exporter-otlp-endpoint instead.
            - --otel-sdk-disabled
          ports:
            - {name: grpc, containerPort: 50051}
          # Kubernetes' gRPC probes do not speak TLS; with --cert-file use tcpSocket.
          readinessProbe:
            grpc: {port: 50051, service: arke}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            # The Service stops sending clients here before the proxy asks them to reconnect.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # Prefetched deliveries that exceed --max-held-size wait here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Not headless: a client must keep all its calls on one connection.
apiVersion: v1
kind: Service
metadata:
  name: godwit-broker
spec:
  selector: {app.kubernetes.io/name: godwit-broker}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: tcp}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: godwit-broker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: godwit-broker}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: godwit-broker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: godwit-broker}
