# A fleet on Kubernetes. docs/fleet.md names the three secrets that it needs. This file is
# outside kubernetes/ because Kustomize reads nothing above its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# haproxy.cfg has the namespace too.
namespace: kiln
resources:
  - kubernetes/nodes.yaml
  - kubernetes/balancer.yaml
configMapGenerator:
  - name: kilnd
    files: [kubernetes/kilnd.conf]
  - name: kiln-balancer
    files: [haproxy.cfg]
images:
  # Where you have pushed the image of deploy/container/Containerfile.
  - name: kiln
    newName: registry.example/kiln
    newTag: "1"
