import { expect, test } from "vitest";
import { call, startApp } from "../support/http.ts";
import { createService, untilSynced } from "../support/mesh.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { startSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";
import { discoveredFilter, headerModule, sha256, wasmExtension, withFailurePolicy } from "../support/wasm.ts";

const FAIL_OPEN = 3;

test("Envoy runs fetched modules, and one that is missing fails closed or open until it appears", async (t) => {
  const modules = { "/v1": headerModule("v1") };
  const port = await startApp(t, ({ url }, response) => response.writeHead(modules[url] ? 200 : 404).end(modules[url]));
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
});
