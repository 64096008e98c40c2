#!/usr/bin/env bash
# Makes local stand-ins for the Dockerfile's three base images, for a host with no image registry.
# Needs root, buildah and debootstrap. Prints the arguments that build the Dockerfile on them.
# Usage: stand-in-bases.sh NODE_PREFIX ENVOY
#   NODE_PREFIX holds bin/node and lib/node_modules/npm, of Node 24.
# The stand-ins are kept. After a change of Node or Envoy, remove them with `buildah rmi`.
set -euo pipefail
node_prefix=$(realpath "$1")
envoy=$(realpath "$2")

if [[ $("$node_prefix/bin/node" --version) != v24.* ]]; then
  echo "$node_prefix/bin/node is not Node 24, which the image runs." >&2
  exit 1
fi

# Runs a function on the root of a new container, and keeps the result as an image unless it exists already.
make_image() {
  local name=$1 parent=$2 fill=$3 container
  buildah inspect --type image "$name" >/dev/null 2>&1 && return
  container=$(buildah from --pull-never "$parent")
  "$fill" "$(buildah mount "$container")"
  buildah commit --quiet --rm "$container" "$name"
} >&2

fill_base() {
  debootstrap --variant=minbase bookworm "$1" >/dev/null
  # A Node that is built as a shared library, as conda-forge's is, needs these wherever its binary is copied.
  ldd "$node_prefix/bin/node" | awk -v prefix="$node_prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs --no-run-if-empty cp --dereference --target-directory "$1/usr/local/lib"
}

fill_node() {
  cp "$node_prefix/bin/node" "$1/usr/local/bin/"
  mkdir -p "$1/usr/local/lib/node_modules"
  cp -r "$node_prefix/lib/node_modules/npm" "$1/usr/local/lib/node_modules/"
  ln -s ../lib/node_modules/npm/bin/npm-cli.js "$1/usr/local/bin/npm"
  # npm must trust what this host trusts, such as the certificate of a package cache.
  cp /etc/ssl/certs/ca-certificates.crt "$1/etc/host-roots.pem"
  echo "cafile=/etc/host-roots.pem" >"$1/root/.npmrc"
}

fill_envoy() {
  install -D "$envoy" "$1/usr/local/bin/envoy"
  # Istio's image has its agent beside Envoy, and it must not come along.
  echo "the stock agent" >"$1/usr/local/bin/pilot-agent"
}

make_image holdfast-stand-in-base scratch fill_base
make_image holdfast-stand-in-node holdfast-stand-in-base fill_node
make_image holdfast-stand-in-envoy scratch fill_envoy
for base in BASE NODE ENVOY; do
  echo "--build-arg=${base}_IMAGE=localhost/holdfast-stand-in-${base,,}"
done
