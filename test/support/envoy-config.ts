import { join } from "node:path";
import { expect } from "vitest";
import { Child } from "../../src/demo/child.ts";
import { findEnvoy } from "../../src/demo/find-envoy.ts";
import { call } from "./http.ts";
import { claimPort } from "./ports.ts";
import { OVER_ADS, tlsSocket } from "./resources.ts";
import { temporaryDirectory } from "./temporary.ts";
import { until } from "./until.ts";

const byName = (resources) => Object.fromEntries(resources.map((each) => [each.name ?? each.cluster_name, each]));

/** What an Envoy runs, by name, without versions, times, or the routes of listeners that are draining. */
export async function envoyConfig(adminPort) {
  const { status, body } = await call(adminPort, "/config_dump?include_eds");
  expect(status, body).toBe(200);
  const dump = Object.assign({}, ...JSON.parse(body).configs);
  const listeners = (dump.dynamic_listeners ?? []).flatMap(({ active_state }) => active_state?.listener ?? []);
  const inUse = ({ name }) => JSON.stringify(listeners).includes(`"route_config_name":"${name}"`);
  return {
    clusters: byName((dump.dynamic_active_clusters ?? []).map(({ cluster }) => cluster)),
    endpoints: byName((dump.dynamic_endpoint_configs ?? []).map(({ endpoint_config }) => endpoint_config)),
    listeners: byName(listeners),
    routes: byName((dump.dynamic_route_configs ?? []).map(({ route_config }) => route_config).filter(inUse)),
    warming: [
      ...(dump.dynamic_warming_clusters ?? []).map(({ cluster }) => cluster.name),
      ...(dump.dynamic_listeners ?? []).filter(({ warming_state }) => warming_state).map(({ name }) => name),
    ],
  };
}

export async function clusterNames(sidecar) {
  return Object.keys((await envoyConfig(sidecar.ports.admin)).clusters).sort();
}

export function untilHasCluster(sidecar, name) {
  return until(async () => expect(await clusterNames(sidecar)).toContain(name));
}

function directBootstrap(controlPlane, adminPort) {
  const loopback = (port) => ({ socket_address: { address: "127.0.0.1", port_value: port } });
  const endpoints = [{ lb_endpoints: [{ endpoint: { address: loopback(controlPlane.link.target.port) } }] }];
  const initial_metadata = [{ key: "authorization", value: `Bearer ${controlPlane.token}` }];
  const cluster = {
    name: "ads",
    http2_protocol_options: {},
    load_assignment: { cluster_name: "ads", endpoints },
    transport_socket: tlsSocket("Upstream", { common_tls_context: { alpn_protocols: ["h2"] } }),
  };
  return {
    node: { id: "direct", cluster: "direct" },
    admin: { address: loopback(adminPort) },
    static_resources: { clusters: [cluster] },
    dynamic_resources: {
      cds_config: OVER_ADS,
      lds_config: OVER_ADS,
      ads_config: { api_type: "GRPC", grpc_services: [{ envoy_grpc: { cluster_name: "ads" }, initial_metadata }] },
    },
  };
}

/**
 * Waits until the sidecar's Envoy runs what a fresh Envoy gets from the control plane with no agent between them.
 * That Envoy shares the listeners' ports, so stop any traffic first.
 */
export async function expectConverged(t, sidecar, controlPlane) {
  const [directory, adminPort] = [temporaryDirectory(t), await claimPort()];
  const bootstrap = JSON.stringify(directBootstrap(controlPlane, adminPort));
  const command = [findEnvoy(), "--config-yaml", bootstrap, "--disable-hot-restart", "--concurrency", "1"];
  const direct = new Child({ command, directory, env: {}, logFile: join(directory, "envoy.log") });
  t.onTestFinished(() => direct.kill());
  await until(async () => expect((await call(adminPort, "/ready")).status, direct.log()).toBe(200));
  const expected = await envoyConfig(adminPort);
  await direct.kill();
  expect(expected.warming).toEqual([]);
  await until(async () => expect(await envoyConfig(sidecar.ports.admin)).toEqual(expected));
}
