# Workers keep nothing locally, so they need neither a disk nor a stable name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wordcount
spec:
  replicas: 3
  # A new build only stands by until the last old worker has left. So start all the
  # new ones at once: one by one, ever fewer old ones would do all the work.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: wordcount
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wordcount
    spec:
      # The preStop sleep, the batch timeout of 30 s, and the last worker's fold.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: wordcount
          matchLabelKeys: [pod-template-hash] # Spread each build by itself.
      containers:
        - name: worker
          image: wordcount
          args:
            - --input=/input/*.txt
            - --grpc=:3772
            - --http=:3774
            # IPv6 needs the brackets, and IPv4 allows them.
            - --advertise=[$(POD_IP)]:3772
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
            # What peers must have in their certificate, which cannot list pod IPs.
            - --tls-name=wordcount
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: TINE_STATE
              valueFrom:
                secretKeyRef: {name: wordcount, key: state}
            - name: TINE_ETCD
              valueFrom:
                secretKeyRef: {name: wordcount, key: etcd}
            - name: TINE_TOKEN
              valueFrom:
                secretKeyRef: {name: wordcount, key: token}
            - name: GOMEMLIMIT # Keep it below the memory limit.
              value: 1700MiB
          ports:
            - {name: grpc, containerPort: 3772}
            - {name: https, containerPort: 3774}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # Answer queries until the Service has stopped sending them.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi} # --parallelism follows the CPU limit.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: input, mountPath: /input, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: input
          persistentVolumeClaim: {claimName: wordcount-input, readOnly: true}
        - name: tls
          secret: {secretName: wordcount-tls}
