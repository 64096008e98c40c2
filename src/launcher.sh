#!/bin/bash -p
# Starts Node for the command. The build puts this at the top of dist/holdfast.cjs, inside a JavaScript comment, so that
# the file also runs as `node dist/holdfast.cjs`. It calls no other program, and Node takes over its process id.
# It is bash because sh drops variables with names such as XDS_HEADER_X-Team, and -p makes bash ignore BASH_ENV.

# Webhooks and Helm charts put an app's variables on every container of a Pod. pilot-agent ignores these, but Node, its
# libraries or glibc would obey them. src/base/given-environment.ts puts them back for the settings and for Envoy.
for _name in "${!NODE_@}" "${!UV_@}" "${!GRPC_@}" "${!OPENSSL_@}" "${!MALLOC_@}" \
  GLIBC_TUNABLES RES_OPTIONS LOCALDOMAIN HOSTALIASES; do
  if [[ -n ${!_name+set} ]]; then
    export "HOLDFAST_GIVEN_$_name=${!_name}"
    unset "$_name"
  fi
done

# glibc would give each thread a heap of its own, and return little of any.
export MALLOC_ARENA_MAX=1 HOLDFAST_ADDED=MALLOC_ARENA_MAX
# Unless a shell started this one, bash made these up.
[[ $SHLVL == 1 ]] && HOLDFAST_ADDED+=" SHLVL PWD"

# V8's defaults suit a server that has its machine to itself. Commands that run elsewhere keep them.
# Every supported Node must know each flag, since an unknown one is fatal.
_flags=()
[[ " $* " == *" proxy "* || $1 == standby ]] && _flags=(
  # One helper thread, and a young generation of 2 MiB, which one thread collects soonest.
  --v8-pool-size=1 --max-semi-space-size=1 --no-parallel-scavenge
  # No full collection in the middle of a start.
  --initial-old-space-size=32
  # Compilers keep the memory that they have used. So there is only one, and it inlines only tiny functions.
  --no-sparkplug --no-maglev --max-inlined-bytecode-size-cumulative=0 --max-inlined-bytecode-size-absolute=300
  # What is hot only while the first config is read is not worth optimizing.
  --minimum-invocations-after-ic-update=12000
  # A regular expression would be compiled twice, for its first use and again for its second.
  --no-regexp-tier-up
  # Much code runs once or never. A full collection drops the bytecode of all but the busy functions.
  --bytecode-old-age=0
)
# Each of the agent's connections is given its roots, so Node need not parse its own list at every start.
[[ " $* " == *" proxy "* ]] && _flags+=(--use-openssl-ca)

# Node takes memory before our code can look, and at the container's limit the kernel kills Envoy. src/base/cgroup.ts
# explains the sum. Takes a cgroup's directory, its files of limit and usage, and the prefix of its statistics.
_refuse_if_full() {
  local limit used name bytes pid status own=$'^Name:\t(holdfast|pilot-agent|node|MainThread).*RssAnon:[^0-9]+([0-9]+)'
  { read -r limit <"$1/$2" && read -r used <"$1/$3"; } 2>/dev/null || return
  # For no limit, v2 writes "max" and v1 a number near 2^63.
  [[ $limit == max || ${#limit} -gt 16 ]] && return
  while read -r name bytes; do
    case $name in
      "$4active_file" | "$4inactive_file") ((used -= bytes)) ;;
      total_dirty | file_dirty) ((used += bytes)) ;;
    esac
  done <"$1/memory.stat"
  [[ -r $1/cgroup.procs ]] && while read -r pid; do
    status=
    read -r -d "" status 2>/dev/null <"/proc/$pid/status"
    [[ $pid != "$$" && $status =~ $own ]] && ((bytes = (16 << 20) - (BASH_REMATCH[2] << 10), bytes > 0)) && ((used += bytes))
  done <"$1/cgroup.procs"
  local free=$((limit > used ? (limit - used) >> 20 : 0)) needed=26
  # Node, the command's code and the kernel's tables, with 3 MiB to spare. Version and bootstrap also run Envoy.
  [[ $_command =~ ^(status|pin)$ ]] && needed=21
  # Ending a hold gets less to spare, so that a pin which just fitted can be undone.
  [[ $_command =~ ^(unpin|approve)$ ]] && needed=18
  [[ $_command =~ ^(version|bootstrap)$ ]] && needed=30
  ((free >= needed)) && return
  local pod="-n ${POD_NAMESPACE:-NAMESPACE} ${POD_NAME:-POD}" way="Run it outside the Pod:"
  case $_command in
    pin | unpin | approve | version | bootstrap) way="Raise the sidecar's memory limit." ;;
    history | diff)
      way+=" kubectl cp -c istio-proxy $pod:${HOLDFAST_STATE_DIR:-/var/lib/istio/data/holdfast} state"
      way+=" && holdfast $_command --dir state"
      ;;
    *) way+=" start \"kubectl port-forward $pod 15000 15020\", then run \"holdfast $_command\" beside it." ;;
  esac
  echo "Error: too little memory: $free MiB of the container's $((limit >> 20)) MiB is free, and a command needs" \
    "$needed MiB to start. $way" >&2
  [[ $_command == doctor ]] && exit 2
  exit 255
}

# The commands that people run in a live sidecar. What hooks run, such as wait or a request to drain, is never refused.
_command=$1
[[ $1 == request && $* == *config_dump* ]] && _command=proxy-config
if [[ ! $0 =~ kubectl-holdfast$ && $_command =~ ^(status|doctor|proxy-config|pc|history|diff|pin|unpin|approve|version|bootstrap)$ ]]; then
  [[ -r /proc/self/cgroup ]] && while IFS=: read -r _ _controllers _group; do
    for _path in "" "$_group"; do
      case ,$_controllers, in
        ,,) _refuse_if_full "/sys/fs/cgroup$_path" memory.max memory.current "" ;;
        *,memory,*) _refuse_if_full "/sys/fs/cgroup/memory$_path" memory.limit_in_bytes memory.usage_in_bytes total_ ;;
      esac
    done
  done </proc/self/cgroup
  # A small young generation, no optimizing compiler, and leave to collect dead buffers between steps.
  _flags=(--v8-pool-size=1 --max-semi-space-size=1 --no-maglev --no-opt --expose-gc)
fi

if ! type -P node >/dev/null; then
  echo "Error: there is no node on PATH ($PATH). Install Node.js 20.19 or later, or add its directory." >&2
  exit 127
fi
exec -a "$0" node "${_flags[@]}" -- "$0" "$@"
