import { expect, test } from "vitest";
import { ECDS, LDS } from "../../src/wire/type-urls.ts";
import { call, startApp, startNamedApp } from "../support/http.ts";
import { createService, untilAnswers, untilSynced } from "../support/mesh.ts";
import { claimPort } from "../support/ports.ts";
import { cluster, endpoints, OVER_ADS, resource, typed } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { startSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";
import {
  discoveredFilter,
  headerModule,
  remoteFilter,
  sha256,
  wasmExtension,
  withFailurePolicy,
} from "../support/wasm.ts";

const FAIL_OPEN = 3;
const NETWORK_WASM = "envoy.extensions.filters.network.wasm.v3.Wasm";

/** A TCP proxy to the cluster of the same name, behind the extension `plugin`. */
function tcpListener(name, port) {
  const type_urls = [NETWORK_WASM, "envoy.extensions.filters.network.rbac.v3.RBAC"].map((type) => typed(type)["@type"]);
  const proxy = typed("envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy", { stat_prefix: name, cluster: name });
  const filters = [
    { name: "plugin", config_discovery: { config_source: OVER_ADS, type_urls } },
    { name: "proxy", typed_config: proxy },
  ];
  const address = { socket_address: { address: "127.0.0.1", port_value: port } };
  return resource(LDS, { name, address, filter_chains: [{ filters }] });
}

test.concurrent(
  "Envoy runs fetched modules, and one that is missing fails closed or open until it appears",
  async (t) => {
    const modules = { "/v1": headerModule("v1") };
    const port = await startApp(t, ({ url }, response) =>
      response.writeHead(modules[url] ? 200 : 404).end(modules[url]),
    );
    const plugin = (path, options) => wasmExtension("plugin", `http://127.0.0.1:${port}${path}`, options);
    const controlPlane = await startControlPlane(t);
    const shop = await createService(t, "shop", { httpFilters: [discoveredFilter("plugin")] });
    controlPlane.put(shop.resources, plugin("/v1", { checksum: sha256(modules["/v1"]) }));
    const sidecar = await startSidecar(t, { controlPlane });
    const untilServed = (status, header) =>
      until(async () => {
        const reply = await call(shop.port);
        expect([reply.status, reply.headers["x-wasm"]]).toEqual([status, header]);
      });
    await untilServed(200, "v1");

    controlPlane.put(plugin("/v2"));
    await untilServed(403, undefined);
    const failure = { resource: "plugin", message: expect.stringContaining("404"), failOpen: false };
    await sidecar.untilStatus({ ready: true, wasmFailures: [failure] });
    controlPlane.put(withFailurePolicy(plugin("/v2"), FAIL_OPEN));
    await untilServed(200, undefined);
    expect(await sidecar.metric("holdfast_wasm_failures")).toBe(1);

    modules["/v2"] = headerModule("v2");
    await untilServed(200, "v2");
    await sidecar.untilStatus({ wasmFailures: [] });
    expect(await sidecar.admin("/config_dump?resource=ecds_filters")).toContain('"failure_policy": "FAIL_OPEN"');
    await untilSynced(controlPlane);
  },
);

test.concurrent(
  "a network filter whose module has the wrong checksum closes connections until that is put right",
  async (t) => {
    const module = headerModule("tcp");
    const url = `http://127.0.0.1:${await startApp(t, (_, response) => response.end(module))}/plugin.wasm`;
    const plugin = (checksum) =>
      resource(ECDS, { name: "plugin", typed_config: typed(NETWORK_WASM, remoteFilter(url, { checksum })) });
    const [controlPlane, port, appPort] = [
      await startControlPlane(t),
      await claimPort(),
      await startNamedApp(t, "store"),
    ];
    controlPlane.put(
      cluster("store"),
      endpoints("store", appPort),
      tcpListener("store", port),
      plugin(sha256("another")),
    );
    const sidecar = await startSidecar(t, { controlPlane });
    await sidecar.untilStatus({
      wasmFailures: [{ message: expect.stringContaining(`its checksum is ${sha256(module)}`) }],
    });
    expect((await call(port)).status).toBe(0);
    expect(await sidecar.admin("/config_dump?resource=ecds_filters")).toContain("wasm-default-deny");

    controlPlane.put(plugin(sha256(module)));
    await untilAnswers(port, "store");
    expect(await sidecar.admin("/config_dump?resource=ecds_filters")).toContain(`${sha256(module)}.wasm`);
  },
);
