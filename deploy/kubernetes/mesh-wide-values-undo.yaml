# Goes back from mesh-wide-values.yaml to the chart's defaults. Each Pod follows when it is next created:
#   helm upgrade istiod istio/istiod --namespace istio-system --version VERSION --reuse-values --values mesh-wide-values-undo.yaml
global:
  proxy:
    image: proxyv2
  proxy_init:
    image: proxyv2
