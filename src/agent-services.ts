// Wires together all that `proxy` serves. Envoy's launch does not wait for it, since it brings in gRPC.
import type { AgentStatus } from "./wire/agent-status.ts";
import { startControlSocket } from "./admin/control-socket.ts";
import { readMemoryRoom } from "./base/cgroup.ts";
import { Latch } from "./base/latch.ts";
import { MemoryKeeper } from "./base/memory.ts";
import type { Runtime } from "./base/runtime.ts";
import type { Scope } from "./base/scope.ts";
import type { SocketListener } from "./base/unix-socket.ts";
import { HOLDFAST_VERSION } from "./base/version.ts";
import type { AgentConfig } from "./config/agent-config.ts";
import { startDns } from "./dns/index.ts";
import type { Envoy } from "./envoy/index.ts";
import { startIdentity, type ExternalSds, type Identity } from "./identity/index.ts";
import { pageOf } from "./inspect/page/index.ts";
import { openSnapshotStore } from "./snapshot/store.ts";
import { packShelves } from "./snapshot/bodies.ts";
import { openStateLocations } from "./state/open-locations.ts";
import { FailingProbes } from "./status/failing-probes.ts";
import { startStatusServer } from "./status/index.ts";
import { startWasm, type Wasm } from "./wasm/index.ts";
import { startOnDemand, startXdsProxy, type XdsProxy } from "./xds/index.ts";

/** Making a key would slow Envoy's boot and its first response. So it waits for that response, but no longer than this. */
const LONGEST_KEY_DELAY_MS = 300;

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

  const keyMayBegin = new Latch();
  // With clusters on demand Envoy has little to read, and the key is what a start waits for.
  tools.clock.after(config.envoy && config.xds.clusters === "all" ? LONGEST_KEY_DELAY_MS : 0, keyMayBegin.release);
  const identityLinks = { locations, keyMayBegin: keyMayBegin.released, ...sockets };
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
    onResponse: () => memory.noteWork(),
    onConnected() {
      keyMayBegin.release();
      identity.controlPlaneReturned();
    },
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
  };
}

async function mergeStatus(config: AgentConfig, services: Services, envoy: Envoy | undefined): Promise<AgentStatus> {
  const { locations, store, identity, dns, wasm, xds } = services;
  // The question takes milliseconds from a starting Envoy, and is needless while the ADS proxy names a blocker.
  if (xds.status().blockers.length === 0) await envoy?.refreshReadiness();
  const parts = [xds.status(), identity.status(), dns?.status(), envoy?.status()] as const;
  const blockers = parts.flatMap((part) => part?.blockers ?? []);
  return {
    ready: blockers.length === 0,
    ...parts[0],
    ...parts[1],
    ...parts[2],
    ...parts[3],
    blockers,
    wasmFailures: wasm.failures(),
    failingProbes: services.failingProbes.list(),
    // Read only when asked for, which a readiness probe does not.
    get memory() {
      return readMemoryRoom();
    },
    saved: store.savedStatus(),
    state: locations.status(),
    nodeId: config.nodeId,
    version: HOLDFAST_VERSION,
    uptimeSeconds: Math.round(process.uptime()),
  };
}

/** What operators, kubelet and Prometheus talk to. */
export async function startReporting(
  config: AgentConfig,
  services: Services,
  { envoy, quit }: { envoy: Envoy | undefined; quit: () => void },
  scope: Scope,
): Promise<void> {
  const { runtime, locations, store, dns, xds, failingProbes } = services;
  const status = (): Promise<AgentStatus> => mergeStatus(config, services, envoy);
  const locator = {
    configPath: config.configPath,
    statusAddress: config.status?.localAddress,
    adminAddress: config.envoy?.admin,
    stateDirectory: locations.stateDirectory,
  };
  scope.adopt(
    await startControlSocket(locator, { controls: xds, store, status, onDemand: services.onDemand.stage }, runtime),
  );
  if (config.status) {
    const links = {
      status,
      failingProbes,
      quit,
      drain: async () => envoy?.drain(),
      nameTable: () => dns?.describeTable(),
      page: pageOf(status),
    };
    scope.adopt(await startStatusServer(config.status, links, runtime));
  }
  if (config.healthCheck) {
    const { startHealthChecks } = await import("./status/health-checks.ts");
    const envoyReady = async (): Promise<string | undefined> => {
      await envoy?.refreshReadiness();
      return envoy?.status().blockers[0];
    };
    scope.adopt(
      startHealthChecks(config.healthCheck, { envoyReady, failingProbes, report: xds.reportHealth.bind(xds) }, runtime),
    );
  }
}
