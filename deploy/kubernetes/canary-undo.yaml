# Goes back from canary.yaml to the mesh's own image:
#   kubectl patch deployment NAME --patch-file canary-undo.yaml
spec:
  template:
    metadata:
      annotations:
        sidecar.istio.io/proxyImage: null
