# For queries, which any worker answers. Workers dial each other by pod IP.
apiVersion: v1
kind: Service
metadata:
  name: wordcount
spec:
  selector:
    app.kubernetes.io/name: wordcount
  ports:
    - {name: grpc, port: 3772, targetPort: grpc}
    - {name: https, port: 3774, targetPort: https}
