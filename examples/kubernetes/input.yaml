# Every worker must see the same files at the same paths.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wordcount-input
spec:
  # Most default storage classes attach to one node only. Name one that many can mount.
  # storageClassName: nfs
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
