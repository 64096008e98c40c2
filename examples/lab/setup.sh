# Source this in bash; docs/lab.md says what comes next. It moves the shell to a new scratch directory.

LAB_FILES=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
LAB_HOLDFAST=$LAB_FILES/../../dist/holdfast.cjs
if [ ! -f "$LAB_HOLDFAST" ]; then
  echo 'The command has not been built. Run "npm ci" in the checkout first.' >&2
  return 1
fi
HOLDFAST_ENVOY=$(node "$LAB_HOLDFAST" demo --print-envoy) || return
export HOLDFAST_ENVOY

LAB=$(mktemp -d) && cd "$LAB" || return
cp -R "$LAB_FILES/config" "$LAB_FILES/mesh-config.yaml" .
mkdir bin
ln -s "$LAB_HOLDFAST" bin/holdfast
PATH=$LAB/bin:$PATH

call() {
  node "$LAB_FILES/call.mjs" "$@"
}

# Prints a page of Envoy's admin port, as curl would.
admin() {
  node --input-type=module --eval 'console.log(await (await fetch(process.argv[1])).text())' "http://127.0.0.1:15000$1"
}

start_apps() {
  node "$LAB_FILES/apps.mjs" &
  apps=$!
}

start_sidecar() {
  bash "$LAB_FILES/sidecar.sh" >>sidecar.log 2>&1 &
  sidecar=$!
  holdfast wait --url http://127.0.0.1:15021/healthz/ready --periodMillis 100 --log_output_level default:warn
}
