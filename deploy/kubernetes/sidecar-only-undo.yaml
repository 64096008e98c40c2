# Goes back from sidecar-only.yaml to the mesh's own image:
#   kubectl patch deployment NAME --patch-file sidecar-only-undo.yaml
spec:
  template:
    spec:
      containers:
        - name: istio-proxy
          $patch: delete
