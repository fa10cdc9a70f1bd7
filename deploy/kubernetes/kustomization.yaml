# kubectl apply -k deploy/kubernetes, once the secret `earmark` exists: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - scaling.yaml
images:
  - name: earmark
    newName: registry.example.com/earmark
    newTag: 0.2.0
