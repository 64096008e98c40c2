import { existsSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { writeBootstraps } from "../../../src/bootstrap/index.ts";
import { resolveStatsd } from "../../../src/bootstrap/statsd.ts";
import { ManualClock, testRuntime } from "../../support/runtime.ts";
import { generate, NO_SOCKETS } from "./support.ts";

const GRPC_FILE = "etc/istio/proxy/grpc-bootstrap.json";

const write = (t, pod) => writeBootstraps(generate(t, pod).config, { version: "1.31.0" }, NO_SOCKETS, testRuntime());

test("both bootstraps are written, and Envoy's goes with the agent", async (t) => {
  const written = await write(t, { files: { "etc/istio/proxy/envoy-rev.json": "left by an earlier run" } });
  expect(JSON.parse(readFileSync(written.envoyBootstrapPath, "utf8")).node.cluster).toBe("istio-proxy.shop");
  expect(statSync(GRPC_FILE).mode & 0o777).toBe(0o644);
  await written.stop();
  expect([existsSync(written.envoyBootstrapPath), existsSync(GRPC_FILE)]).toEqual([false, true]);
});

test("without Envoy only the gRPC bootstrap is written, unless that is off too", async (t) => {
  expect((await write(t, { env: { DISABLE_ENVOY: "true" } })).envoyBootstrapPath).toBeUndefined();
  expect([existsSync("etc/istio/proxy/envoy-rev.json"), existsSync(GRPC_FILE)]).toEqual([false, true]);
  await write(t, { env: { DISABLE_ENVOY: "true", GRPC_XDS_BOOTSTRAP: "" } });
  expect(existsSync("etc")).toBe(false);
});

test("a custom config file is handed on untouched, and is never removed", async (t) => {
  const written = await write(t, { proxyConfig: { customConfigFile: "own.yaml" }, files: { "own.yaml": "admin: {}" } });
  await written.stop();
  expect(readFileSync(written.envoyBootstrapPath, "utf8")).toBe("admin: {}");
});

test.for(["missing.yaml", "mounted"])(
  "a custom config file that is missing or a directory is refused: %s",
  (customConfigFile, t) => {
    const { errors } = generate(t, { proxyConfig: { customConfigFile }, files: { "mounted/own.yaml": "admin: {}" } });
    expect(errors).toEqual([expect.stringMatching(/customConfigFile: cannot read/)]);
  },
);

test.for([
  ["flag --templateFile", { flags: { templateFile: "a.tmpl" } }],
  ["variable ISTIO_BOOTSTRAP", { env: { ISTIO_BOOTSTRAP: "a.tmpl" } }],
  ["field proxyBootstrapTemplatePath", { proxyConfig: { proxyBootstrapTemplatePath: "a.tmpl" } }],
])("a Go template in %s is refused, with the ways to go", ([source, pod], t) => {
  const expected = new RegExp(`${source}: .*Go template.*ISTIO_BOOTSTRAP_OVERRIDE.*customConfigFile`);
  expect(generate(t, pod).errors).toEqual([expect.stringMatching(expected)]);
});

test("a directory that cannot be made is named, with a remedy", async (t) => {
  await expect(write(t, { files: { "etc/istio/proxy": "a file" } })).rejects.toMatchObject({
    code: "BOOTSTRAP_UNWRITABLE",
    remedy: expect.stringContaining("etc/istio/proxy"),
  });
});

const SINK = { host: "statsd.test", port: 9125 };

test("a statsd name resolves to one address, IPv4 if it has one", async () => {
  const addresses = [
    { address: "fd00::1", family: 6 },
    { address: "10.0.0.1", family: 4 },
  ];
  expect(await resolveStatsd(SINK, testRuntime(), async () => addresses)).toEqual({ host: "10.0.0.1", port: 9125 });
});

test("a resolver that never answers costs the sink, and not the start", async () => {
  const runtime = testRuntime({ clock: new ManualClock() });
  const resolving = resolveStatsd(SINK, runtime, () => new Promise(() => undefined));
  runtime.clock.advance(15_000);
  expect(await resolving).toBeUndefined();
  expect(runtime.logLines).toEqual([expect.stringContaining("statsd.test did not resolve")]);
});
