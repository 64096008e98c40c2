#!/usr/bin/env bash
# Runs the client's sidecar as a Pod would, but on loopback and with no iptables. ./client plays the container's root.
set -eu
mkdir -p client/var/run/secrets/{istio,tokens}
holdfast control-plane token default/client --ca-dir ca >client/var/run/secrets/tokens/istio-token
cp ca/root-cert.pem client/var/run/secrets/istio/
cd client

export POD_NAME=client POD_NAMESPACE=default SERVICE_ACCOUNT=client INSTANCE_IP=127.0.0.1 CLOUD_PLATFORM=none
export ISTIO_META_INTERCEPTION_MODE=NONE HOLDFAST_BIND_ADDRESS=127.0.0.1
export ENVOY_STATUS_PORT=15021 ENVOY_PROMETHEUS_PORT=15090
# The name in the control plane's certificate.
export ISTIOD_SAN=istiod.istio-system.svc
# A Pod keeps its key on a volume in memory. This directory is on disk, where keys are saved only on request.
export HOLDFAST_SAVE_KEYS=always
export PROXY_CONFIG="
discoveryAddress: 127.0.0.1:15012
binaryPath: $HOLDFAST_ENVOY
proxyAdminPort: 15000
statusPort: 15020
concurrency: 1
terminationDrainDuration: 1s
proxyStatsMatcher:
  inclusionSuffixes: [upstream_rq_total] # Istio leaves out most stats of clusters.
"
exec holdfast proxy sidecar
