# Runs Holdfast as istio-proxy of one Deployment, and leaves istio-init on Istio's image:
#   kubectl patch deployment NAME --patch-file sidecar-only.yaml
# The injector merges this container into its own, also where that is a native sidecar.
spec:
  template:
    spec:
      containers:
        - name: istio-proxy
          image: example.com/holdfast:0.1.0
