# tarn-server on one GPU. It needs the image from the Dockerfile beside this, a volume claim called
# tarn-models with the repository, and a token:
#
#   kubectl create secret generic tarn-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tarn-server
spec:
  replicas: 1
  selector:
    matchLabels: {app: tarn-server}
  template:
    metadata:
      labels: {app: tarn-server}
    spec:
      # The pause below, and then twice --timeout for draining.
      terminationGracePeriodSeconds: 135
      containers:
        - name: server
          image: tarn-server:0.3.0
          args: [/models, --token-file, /token/token]
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          # It listens once it has checked every model, which this allows ten minutes for.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            timeoutSeconds: 5
          # The service stops sending connections before the server stops taking them.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            limits: {nvidia.com/gpu: 1, memory: 16Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: tarn-models}
        - name: token
          secret: {secretName: tarn-token}
---
apiVersion: v1
kind: Service
metadata:
  name: tarn-server
spec:
  selector: {app: tarn-server}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
