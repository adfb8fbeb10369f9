# A Redis Cluster for the workers: three primaries, with a replica each.
# It needs the namespace of the parent directory, and a Secret `redis` with a `password`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wordcount
resources:
  - nodes.yaml
  - job.yaml
configMapGenerator:
  - name: redis
    files: [redis.conf, nodes.sh, meet.sh, ready.sh, form.sh]
images:
  - name: redis
    newTag: "8"
