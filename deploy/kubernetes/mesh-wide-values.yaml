# Values for Istio's istiod chart. Each Pod moves to Holdfast when it is next created:
#   helm upgrade istiod istio/istiod --namespace istio-system --version VERSION --reuse-values --values mesh-wide-values.yaml
# VERSION is the one that is installed. With istioctl, put them under spec.values of the IstioOperator.
global:
  proxy:
    image: example.com/holdfast:0.1.0
  # Leave this out to keep istio-init on Istio's image.
  proxy_init:
    image: example.com/holdfast:0.1.0
