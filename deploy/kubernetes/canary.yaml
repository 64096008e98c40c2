# Runs Holdfast as both istio-proxy and istio-init of one Deployment:
#   kubectl patch deployment NAME --patch-file canary.yaml
# The image's name must contain a slash, or the injector ignores the annotation without a word.
spec:
  template:
    metadata:
      annotations:
        sidecar.istio.io/proxyImage: example.com/holdfast:0.1.0
