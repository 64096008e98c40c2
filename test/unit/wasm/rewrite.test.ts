import { expect, test } from "vitest";
import { encodeResource } from "../../../src/wire/envoy-schema.ts";
import { jsonToStruct, structToJson } from "../../../src/wire/standard.ts";
import { ECDS, TYPE_URL_PREFIX } from "../../../src/wire/type-urls.ts";
import * as wire from "../../../src/wire/wasm.ts";
import { typed } from "../../support/resources.ts";
import { headerModule, HTTP_WASM, remoteFilter, sha256, wasmExtension, withFailurePolicy } from "../../support/wasm.ts";
import { filterIn, startRewriter, startServer } from "./harness.ts";

const NETWORK_WASM = "envoy.extensions.filters.network.wasm.v3.Wasm";
const MODULE = headerModule("v1");
const SECRET = { ISTIO_META_WASM_IMAGE_PULL_SECRET: '{"auths":{"hunter2":{}}}' };

const holding = (type, value) =>
  wire.typedExtensionConfig.encode({ name: "plugin", typedConfig: { typeUrl: TYPE_URL_PREFIX + type, value } });
const encodeFilter = (type, filter) => encodeResource(TYPE_URL_PREFIX + type, filter);

function asTypedStruct(filter) {
  const value = wire.typedStruct.encode({ typeUrl: TYPE_URL_PREFIX + HTTP_WASM, value: jsonToStruct(filter) });
  return holding("udpa.type.v1.TypedStruct", value);
}

function withPolicy(type, filter, policy) {
  return withFailurePolicy({ body: holding(type, encodeFilter(type, filter)) }, policy).body;
}

test.for([HTTP_WASM, NETWORK_WASM])("in %s the code becomes a file, and the agent's variables go", async (type, t) => {
  const [{ wasm, directory }, server] = [await startRewriter(t), await startServer(t, { "/m": MODULE })];
  const variables = { ...SECRET, ISTIO_META_ANYTHING: "x", LEVEL: "debug" };
  const filter = remoteFilter(server.url("/m"), { variables, root_id: "root" });
  const { body, file, failed } = await wasm.rewrite(holding(type, encodeFilter(type, filter)));
  expect([file, failed]).toEqual([`${directory}/data/${sha256(server.url("/m"))}/${sha256(MODULE)}.wasm`, false]);
  expect(filterIn(body).config).toEqual({
    name: "plugin",
    root_id: "root",
    vm_config: {
      runtime: "envoy.wasm.runtime.v8",
      code: { local: { filename: file } },
      environment_variables: { key_values: { LEVEL: "debug" } },
    },
  });
});

test("fields that no schema of ours knows survive at every level", async (t) => {
  const [{ wasm }, server] = [await startRewriter(t), await startServer(t, { "/m": MODULE })];
  const unknown = (text) => Buffer.concat([Buffer.of(0xfa, 0x3f, text.length), Buffer.from(text)]);
  const extended = (bytes, text) => Buffer.concat([unknown(text), bytes]);
  const remote = { httpUri: { uri: server.url("/m") } };
  const environmentVariables = extended(wire.environmentVariables.encode({ keyValues: SECRET }), "in variables");
  const vmConfig = extended(wire.vmConfig.encode({ code: { remote }, environmentVariables }), "in vm");
  const config = extended(wire.pluginConfig.encode({ vmConfig }), "in plugin");
  const filter = extended(wire.wasmFilter.encode({ config }), "in filter");
  const { body, file } = await wasm.rewrite(extended(holding(HTTP_WASM, filter), "in extension"));
  for (const level of ["variables", "vm", "plugin", "filter", "extension"]) {
    expect(body.includes(unknown(`in ${level}`)), level).toBe(true);
  }
  expect(body.includes("hunter2")).toBe(false);
  expect(filterIn(body).config.vm_config.code).toEqual({ local: { filename: file } });
});

test("a TypedStruct is rewritten in place, in either spelling", async (t) => {
  const [{ wasm }, server] = [await startRewriter(t), await startServer(t, { "/m": MODULE })];
  const filter = (code, keyValues) => ({
    config: { newField: [1, null], vmConfig: { code, environmentVariables: { keyValues } } },
  });
  const remote = { http_uri: { uri: server.url("/m") }, sha256: sha256(MODULE) };
  const { body, file } = await wasm.rewrite(asTypedStruct(filter({ remote }, { ...SECRET, LEVEL: "debug" })));
  const { value } = wire.typedStruct.decode(wire.typedExtensionConfig.decode(body).typedConfig.value);
  expect(structToJson(value)).toEqual(filter({ local: { filename: file } }, { LEVEL: "debug" }));
});

test("a failed fetch denies all, unless the plugin fails open", async (t) => {
  const [{ wasm }, server] = [await startRewriter(t), await startServer(t)];
  const filter = (fields) => remoteFilter(server.url("/gone"), { ...fields, variables: SECRET });
  const standIn = async (body) => filterIn((await wasm.rewrite(body)).body);
  const deny = { type: "http.rbac.v3.RBAC", rules: {}, rules_stat_prefix: "wasm-default-deny" };
  const allow = { type: "http.rbac.v3.RBAC", rules_stat_prefix: "wasm-default-allow" };
  expect(await standIn(withPolicy(HTTP_WASM, filter(), 0))).toEqual(deny);
  expect(await standIn(withPolicy(HTTP_WASM, filter({ fail_open: true }), 0))).toEqual(allow);
  expect(await standIn(withPolicy(HTTP_WASM, filter({ fail_open: true }), 2))).toEqual(deny);
  expect(await standIn(withPolicy(HTTP_WASM, filter(), 1))).toEqual(deny);
  expect(await standIn(withPolicy(HTTP_WASM, filter(), 3))).toEqual(allow);
  expect(await standIn(asTypedStruct(filter()))).toEqual(deny);
  expect(await standIn(asTypedStruct(filter({ failure_policy: "FAIL_OPEN" })))).toEqual(allow);
  expect(await standIn(withPolicy(NETWORK_WASM, filter(), 2))).toEqual({
    type: "network.rbac.v3.RBAC",
    rules: {},
    stat_prefix: "wasm-default-deny",
  });
});

test("other extensions pass untouched, and one that cannot be decoded is refused", async (t) => {
  const { wasm, runtime } = await startRewriter(t);
  const body = encodeResource(ECDS, {
    name: "rbac",
    typed_config: typed("envoy.extensions.filters.http.rbac.v3.RBAC"),
  });
  expect((await wasm.rewrite(body)).body).toBe(body);
  await expect(wasm.rewrite(holding(HTTP_WASM, Buffer.of(0x0a, 0x7f)))).rejects.toThrow();
  const metrics = await runtime.metrics.render();
  expect(metrics).toContain('istio_agent_wasm_config_conversion_count{result="no_remote_load"} 1');
  expect(metrics).toContain('istio_agent_wasm_config_conversion_count{result="unmarshal_failure"} 1');
});

test("with conversion off nothing is fetched, and the pull secret still goes", async (t) => {
  const { wasm } = await startRewriter(t, { env: { ISTIO_AGENT_ENABLE_WASM_REMOTE_LOAD_CONVERSION: "false" } });
  const server = await startServer(t, { "/m": MODULE });
  const { body } = await wasm.rewrite(wasmExtension("plugin", server.url("/m"), { variables: SECRET }).body);
  expect(filterIn(body).config.vm_config).toMatchObject({ code: { remote: { http_uri: { uri: server.url("/m") } } } });
  expect([body.includes("hunter2"), server.requests.length]).toEqual([false, 0]);
});
