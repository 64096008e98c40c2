// Wires together what `proxy` shows to operators, kubelet and Prometheus.
import { startControlSocket } from "./admin/control-socket.ts";
import type { Services } from "./agent-services.ts";
import { readMemoryRoom } from "./base/cgroup.ts";
import type { Scope } from "./base/scope.ts";
import { HOLDFAST_VERSION } from "./base/version.ts";
import type { AgentConfig } from "./config/agent-config.ts";
import type { Envoy } from "./envoy/index.ts";
import { pageOf } from "./inspect/page/index.ts";
import { startStatusServer } from "./status/index.ts";
import type { AgentStatus } from "./wire/agent-status.ts";

async function mergeStatus(config: AgentConfig, services: Services, envoy: Envoy | undefined): Promise<AgentStatus> {
  const { locations, store, identity, dns, wasm, xds } = services;
  // The question takes milliseconds from a starting Envoy, and is needless while the ADS proxy names a blocker.
  if (envoy && !envoy.isReady() && xds.status().blockers.length === 0) await envoy.refreshReadiness();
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
