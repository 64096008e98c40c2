// Wires together what `proxy` serves to Envoy and the app. Envoy's launch does not wait for it, since it brings in gRPC.
import { Latch } from "./base/latch.ts";
import { MemoryKeeper } from "./base/memory.ts";
import type { Runtime } from "./base/runtime.ts";
import type { Scope } from "./base/scope.ts";
import type { SocketListener } from "./base/unix-socket.ts";
import { HOLDFAST_VERSION } from "./base/version.ts";
import type { AgentConfig } from "./config/agent-config.ts";
import { startDns } from "./dns/index.ts";
import { startIdentity, type ExternalSds, type Identity } from "./identity/index.ts";
import { openSnapshotStore } from "./snapshot/store.ts";
import { packShelves } from "./snapshot/bodies.ts";
import { openStateLocations } from "./state/open-locations.ts";
import { FailingProbes } from "./status/failing-probes.ts";
import { startWasm, type Wasm } from "./wasm/index.ts";
import { startOnDemand, startXdsProxy, type XdsProxy } from "./xds/index.ts";

/** Work that Envoy does not need yet waits until Envoy has its first response to read, but no longer than this. */
const LONGEST_DEFERRAL_MS = 150;

/** What Envoy and the app rely on. These outlive the shutdown signal, since Envoy needs them while it drains. */
export interface Services {
  readonly runtime: Runtime;
  readonly memory: MemoryKeeper;
  readonly locations: ReturnType<typeof openStateLocations>;
  readonly store: Awaited<ReturnType<typeof openSnapshotStore>>;
  readonly identity: Identity;
  readonly dns: Awaited<ReturnType<typeof startDns>> | undefined;
  readonly wasm: Wasm;
  readonly onDemand: Awaited<ReturnType<typeof startOnDemand>>;
  readonly xds: XdsProxy;
  readonly failingProbes: FailingProbes;
  /** Resolves once work that Envoy does not need will no longer delay its start. */
  readonly hasTimeToSpare: Promise<void>;
}

export type Tools = Omit<Runtime, "recordEvent">;

/** What the agent has made ready before Envoy's start. */
export interface Prepared extends ExternalSds {
  readonly xds: SocketListener;
  readonly bootstrapPath: string | undefined;
}

export async function startServices(
  config: AgentConfig,
  { bootstrapPath, ...sockets }: Prepared,
  tools: Tools,
  scope: Scope,
): Promise<Services> {
  const memory = scope.adopt(new MemoryKeeper(packShelves, tools.clock, tools.logging("default")));
  const locations = openStateLocations(config.state, tools);
  const store = scope.adopt(await openSnapshotStore(config.state, locations, tools));
  const runtime: Runtime = { ...tools, recordEvent: (kind, message) => store.recordEvent(kind, message) };
  runtime.recordEvent("agent-start", `Holdfast ${HOLDFAST_VERSION} started`);

  const answered = new Latch();
  tools.clock.after(config.envoy ? LONGEST_DEFERRAL_MS : 0, answered.release);
  // With clusters on demand Envoy has little to read, and the key is what a start waits for.
  const keyMayBegin = config.xds.clusters === "all" ? answered.released : Promise.resolve();
  const identityLinks = { locations, keyMayBegin, ...sockets };
  const identity = scope.adopt(await startIdentity(config.identity, identityLinks, runtime));
  const dns = config.dns && scope.adopt(await startDns(config.dns, runtime));
  const wasm = scope.adopt(await startWasm(config.wasm, { filesInUse: () => store.filesInUse() }, runtime));
  const envoy = config.envoy && bootstrapPath ? { bootstrapPath, flags: config.envoy.flags } : undefined;
  const onDemand = scope.adopt(await startOnDemand(config.xds, { locations, envoy }, runtime));
  const xdsLinks = {
    listener: sockets.xds,
    store,
    locations,
    extensions: wasm,
    onDemand: onDemand.stage,
    credentials: identity.xdsCredentials,
    onNameTable: dns?.setNameTable.bind(dns),
    onTrustBundle: identity.setTrustBundle,
    onAnswered: answered.release,
    onResponse: () => memory.noteWork(),
    onConnected: identity.controlPlaneReturned,
  };
  const xds = scope.adopt(startXdsProxy(config.xds, xdsLinks, runtime));
  if (config.envoy) {
    xds.envoyStarted();
    xds.dialEarly(config.bootstrap.deltaXds ? "delta" : "sotw");
  }
  return {
    runtime,
    memory,
    locations,
    store,
    identity,
    dns,
    wasm,
    onDemand,
    xds,
    failingProbes: new FailingProbes(runtime),
    hasTimeToSpare: answered.released,
  };
}
