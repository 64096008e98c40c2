# One service with three endpoints. In Kubernetes this would be a Service and three Pods.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: reviews
spec:
  hosts: [reviews.default.svc.cluster.local]
  location: MESH_INTERNAL
  resolution: STATIC
  ports:
    - { number: 9080, name: http, protocol: HTTP }
  endpoints:
    - { address: 127.0.0.11, labels: { version: v1 } }
    - { address: 127.0.0.12, labels: { version: v1 } }
    - { address: 127.0.0.13, labels: { version: v2 } }
