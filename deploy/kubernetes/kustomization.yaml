# Set the image below and the brokers in headgate.yaml, create the Secret that statefulset.yaml
# names, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, services.yaml]
images:
  - {name: headgate, newName: registry.example.com/headgate, newTag: "0.1.0"}
# The map's name carries a hash of the file, so a change of config restarts the pods in turn.
configMapGenerator:
  - name: headgate
    files: [headgate.yaml]
