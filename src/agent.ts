import type { AgentStatus } from "./admin/agent-status.ts";
import { startControlSocket } from "./admin/control-socket.ts";
import { Latch } from "./base/latch.ts";
import type { Runtime } from "./base/runtime.ts";
import { Scope } from "./base/scope.ts";
import { claimSocketPath } from "./base/unix-socket.ts";
import { HOLDFAST_VERSION } from "./base/version.ts";
import { writeBootstraps } from "./bootstrap/index.ts";
import type { AgentConfig } from "./config/agent-config.ts";
import { xdsSocketPath } from "./config/paths.ts";
import { startDns } from "./dns/index.ts";
import { startEnvoy, type Envoy } from "./envoy/index.ts";
import { detectExternalSds, startIdentity, type ExternalSds, type Identity } from "./identity/index.ts";
import { page } from "./inspect/page/index.ts";
import { openSnapshotStore } from "./snapshot/open-store.ts";
import { openStateLocations } from "./state/open-locations.ts";
import { startStatusServer } from "./status/index.ts";
import { startWasm, type Wasm } from "./wasm/index.ts";
import { startXdsProxy, type XdsProxy } from "./xds/index.ts";

/** What Envoy and the app rely on. These outlive the shutdown signal, since Envoy needs them while it drains. */
interface Services {
  readonly runtime: Runtime;
  readonly locations: ReturnType<typeof openStateLocations>;
  readonly store: Awaited<ReturnType<typeof openSnapshotStore>>;
  readonly identity: Identity;
  readonly dns: Awaited<ReturnType<typeof startDns>> | undefined;
  readonly wasm: Wasm;
  readonly xds: XdsProxy;
}

type Tools = Omit<Runtime, "recordEvent">;

async function startServices(config: AgentConfig, sockets: ExternalSds, tools: Tools, scope: Scope): Promise<Services> {
  const locations = openStateLocations(config.state, tools);
  const store = scope.adopt(await openSnapshotStore(config.state, locations, tools));
  const runtime: Runtime = { ...tools, recordEvent: (kind, message) => store.recordEvent(kind, message) };
  runtime.recordEvent("agent-start", `Holdfast ${HOLDFAST_VERSION} started`);

  const identity = scope.adopt(await startIdentity(config.identity, { locations, ...sockets }, runtime));
  const dns = config.dns && scope.adopt(await startDns(config.dns, runtime));
  const wasm = scope.adopt(await startWasm(config.wasm, { filesInUse: () => store.filesInUse() }, runtime));
  const xdsLinks = {
    store,
    extensions: wasm,
    credentials: identity.xdsCredentials,
    onNameTable: dns?.setNameTable.bind(dns),
    onTrustBundle: identity.setTrustBundle,
    onConnected: identity.controlPlaneReturned,
  };
  const xds = scope.adopt(await startXdsProxy(config.xds, xdsLinks, runtime));

  const locator = {
    configPath: config.configPath,
    statusAddress: config.status?.localAddress,
    adminAddress: config.envoy?.admin,
    stateDirectory: locations.stateDirectory,
  };
  scope.adopt(await startControlSocket(locator, { controls: xds, store }, runtime));
  return { runtime, locations, store, identity, dns, wasm, xds };
}

async function mergeStatus(config: AgentConfig, services: Services, envoy: Envoy | undefined): Promise<AgentStatus> {
  await envoy?.refreshReadiness();
  const { locations, store, identity, dns, wasm, xds } = services;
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
    saved: store.savedStatus(),
    state: locations.status(),
    nodeId: config.nodeId,
    version: HOLDFAST_VERSION,
    uptimeSeconds: Math.round(process.uptime()),
  };
}

async function startReporting(
  config: AgentConfig,
  services: Services,
  { envoy, quit }: { envoy: Envoy | undefined; quit: () => void },
  scope: Scope,
): Promise<void> {
  const { runtime, dns, xds } = services;
  if (config.status) {
    const links = {
      status: () => mergeStatus(config, services, envoy),
      quit,
      drain: async () => envoy?.drain(),
      nameTable: () => dns?.describeTable(),
      page,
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
      await startHealthChecks(config.healthCheck, { envoyReady, report: xds.reportHealth.bind(xds) }, runtime),
    );
  }
}

/** Runs the sidecar until Envoy has ended, `/quitquitquit` is called or, without Envoy, `terminated` resolves. */
export async function runAgent(config: AgentConfig, tools: Tools, terminated: Promise<void>): Promise<void> {
  const scope = new Scope(tools.logging("default"));
  let envoy: Envoy | undefined;
  try {
    // First of all, so that a second agent in a live one's directory touches none of its files.
    await claimSocketPath(xdsSocketPath(config.configPath));
    const sockets = await detectExternalSds(config.identity);
    const services = await startServices(config, sockets, tools, scope);
    const { runtime, xds } = services;
    const { envoyBootstrapPath } = scope.adopt(await writeBootstraps(config.bootstrap, sockets, runtime));
    if (config.envoy && envoyBootstrapPath) {
      const links = { onStarted: () => xds.envoyStarted(), onExited: () => xds.envoyExited() };
      envoy = await startEnvoy(config.envoy, { bootstrapPath: envoyBootstrapPath, ...links }, runtime);
    }
    const quit = new Latch();
    await startReporting(config, services, { envoy, quit: quit.release }, scope);
    void terminated.then(() => (envoy ? envoy.terminate() : quit.release()));
    await Promise.race([quit.released, ...(envoy ? [envoy.done] : [])]);
  } finally {
    await envoy?.stop();
    await scope.stop();
  }
}
