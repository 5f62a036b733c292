# Serves the newest version under <out>/serving, for a pipeline whose out is /data/out on the
# volume claim histovote. For a bucket, set --model_base_path=gs://... and remove the volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histovote
spec:
  replicas: 1
  selector:
    matchLabels: {app: histovote}
  template:
    metadata:
      labels: {app: histovote}
    spec:
      containers:
        - name: serving
          # At least the version of the TensorFlow that exported the model.
          image: tensorflow/serving:latest
          command: [tensorflow_model_server]
          args:
            - --model_name=histovote
            - --model_base_path=/data/out/serving
            - --port=8500
            - --rest_api_port=8501
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          readinessProbe:
            httpGet: {path: /v1/models/histovote, port: http}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: histovote}
---
apiVersion: v1
kind: Service
metadata:
  name: histovote
spec:
  selector: {app: histovote}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: http, port: 8501, targetPort: http}
