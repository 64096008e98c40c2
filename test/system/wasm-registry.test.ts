import { Agent } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Child } from "../../src/demo/child.ts";
import { createAuthority } from "../support/authority.ts";
import { call } from "../support/http.ts";
import { createService } from "../support/mesh.ts";
import { claimPort } from "../support/ports.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { startSidecar } from "../support/sidecar.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";
import { until } from "../support/until.ts";
import {
  descriptorOf,
  discoveredFilter,
  headerModule,
  moduleImage,
  pullSecret,
  sha256,
  wasmExtension,
} from "../support/wasm.ts";

const [USER, PASSWORD] = ["puller", "registry-password"];
/** The password under bcrypt, which is all that the registry reads. */
const PASSWORD_HASH = "$2b$04$9owSSv5a5AxSm86hZsxMwefakcrqLv9Hem8AteNgccTUt95HJYRb2";
const INDEX_TYPE = "application/vnd.oci.image.index.v1+json";

/** Debian's docker-registry, with TLS and a password. */
async function startRegistry(t) {
  const [directory, port] = [temporaryDirectory(t), await claimPort()];
  const { chain, key } = createAuthority().issue(["registry.test"]);
  const config = {
    version: "0.1",
    storage: { inmemory: {} },
    auth: { htpasswd: { realm: "test", path: "htpasswd" } },
    http: { addr: `127.0.0.1:${port}`, tls: { certificate: "chain.pem", key: "key.pem" } },
  };
  const files = { "chain.pem": chain, "key.pem": key, htpasswd: `${USER}:${PASSWORD_HASH}\n` };
  writeFiles(directory, { ...files, "config.yml": JSON.stringify(config) });
  const command = ["docker-registry", "serve", "config.yml"];
  const server = new Child({ command, directory, env: { PATH: process.env.PATH }, logFile: join(directory, "log") });
  t.onTestFinished(() => server.kill());

  const client = { protocol: "https:", agent: new Agent({ rejectUnauthorized: false }), auth: `${USER}:${PASSWORD}` };
  async function send(method, path, expectedStatus, body = undefined, headers = {}) {
    const reply = await call(port, path, { ...client, method, body, headers });
    expect(reply.status, reply.body + server.log()).toBe(expectedStatus);
    return reply;
  }
  await until(() => send("GET", "/v2/", 200));

  async function push(tag, { mediaType, manifest, blobs = [] }) {
    for (const blob of blobs) {
      const { pathname, search } = new URL(
        (await send("POST", "/v2/team/plugin/blobs/uploads/", 202)).headers.location,
      );
      await send("PUT", `${pathname}${search}&digest=sha256:${sha256(blob)}`, 201, blob);
    }
    await send("PUT", `/v2/team/plugin/manifests/${tag}`, 201, manifest, { "content-type": mediaType });
  }
  return { host: `127.0.0.1:${port}`, push };
}

test("Envoy runs a module from a real registry in each image layout, given the right login", async (t) => {
  const [registry, controlPlane] = [await startRegistry(t), await startControlPlane(t)];
  const plugin = (reference, { password = PASSWORD, ...options } = {}) => {
    const variables = { ISTIO_META_WASM_IMAGE_PULL_SECRET: pullSecret(registry.host, USER, password) };
    return wasmExtension("plugin", `oci://${registry.host}/team/plugin${reference}`, { variables, ...options });
  };
  const shop = await createService(t, "shop", { httpFilters: [discoveredFilter("plugin")] });
  controlPlane.put(shop.resources, plugin(":oci", { password: "wrong" }));
  const sidecar = await startSidecar(t, { controlPlane, env: { WASM_INSECURE_REGISTRIES: registry.host } });
  await sidecar.untilStatus({ wasmFailures: [{ message: expect.stringContaining("refused our login") }] });
  expect((await call(shop.port)).status).toBe(403);

  async function expectRuns(value, extension) {
    controlPlane.put(extension);
    await until(async () => expect(await call(shop.port)).toMatchObject({ status: 200, headers: { "x-wasm": value } }));
  }
  for (const kind of ["oci", "docker", "artifact"]) {
    const image = moduleImage(headerModule(kind), kind);
    await registry.push(kind, image);
    await expectRuns(kind, plugin(`:${kind}`, { checksum: sha256(image.manifest) }));
  }

  const image = moduleImage(headerModule("indexed"));
  const manifests = [
    { ...descriptorOf(image.mediaType, image.manifest), platform: { os: "wasip1", architecture: "wasm" } },
  ];
  const index = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: INDEX_TYPE, manifests }));
  await registry.push("member", image);
  await registry.push("index", { mediaType: INDEX_TYPE, manifest: index });
  await expectRuns("indexed", plugin(`@sha256:${sha256(index)}`));
  expect(sidecar.log()).not.toContain(PASSWORD);
});
