apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wordcount
# The two Secrets are not here: create-secrets makes them.
resources:
  - namespace.yaml
  - input.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: wordcount
    newName: wordcount # Where you pushed it.
    newTag: "1" # Give each build a tag of its own.
