import { readdirSync, readFileSync, statSync } from "node:fs";
import { Agent } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SDS } from "../../src/wire/type-urls.ts";
import { createAuthority } from "../support/authority.ts";
import { call, startApp } from "../support/http.ts";
import { createService, inBothVariants } from "../support/mesh.ts";
import { OVER_ADS, resource, tlsSocket } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";
import { discoveredFilter, headerModule, moduleImage, pullSecret, sha256, wasmExtension } from "../support/wasm.ts";

const SECRET_NAME = "kubernetes://shop-tls";
const PASSWORD = "registry-password";
const authority = createAuthority();

function tlsSecret() {
  const { chain, key } = authority.issue(["shop.test"]);
  const tls_certificate = { certificate_chain: { inline_string: chain }, private_key: { inline_string: key } };
  return { ...resource(SDS, { name: SECRET_NAME, tls_certificate }), key };
}

/** A registry with one private image. `open` says whether it answers. */
async function startRegistry(t) {
  const { manifest, blobs } = moduleImage(headerModule("private"));
  const registry = { open: true };
  const port = await startApp(t, ({ url, headers }, response) => {
    if (!registry.open) return response.destroy();
    if (headers.authorization !== `Basic ${btoa(`puller:${PASSWORD}`)}`) {
      return response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end();
    }
    return response.end(blobs.find((blob) => url.endsWith(sha256(blob))) ?? manifest);
  });
  const variables = { ISTIO_META_WASM_IMAGE_PULL_SECRET: pullSecret(`127.0.0.1:${port}`, "puller", PASSWORD) };
  return Object.assign(registry, {
    extension: wasmExtension("plugin", `oci://127.0.0.1:${port}/plugin:v1`, { variables }),
  });
}

async function startGateway(t, env) {
  const [controlPlane, registry, secret] = [await startControlPlane(t), await startRegistry(t), tlsSecret()];
  const common_tls_context = { tls_certificate_sds_secret_configs: [{ name: SECRET_NAME, sds_config: OVER_ADS }] };
  const shop = await createService(t, "shop", {
    transportSocket: tlsSocket("Downstream", { common_tls_context }),
    httpFilters: [discoveredFilter("plugin")],
  });
  const gateway = await createSidecar(t, { controlPlane, name: "gateway", args: ["router"], env });
  controlPlane.put(shop.resources, secret, registry.extension);
  gateway.start();
  await gateway.untilStatus({ ready: true, saved: { overlay: false } });
  const agent = new Agent({ ca: authority.root, servername: "shop.test" });
  const visit = () => call(shop.port, "/", { agent, protocol: "https:" });
  return { controlPlane, registry, secret, gateway, visit };
}

/** Every file below the directory, as one text. */
function contentsOf(directory) {
  const paths = readdirSync(directory, { recursive: true }).map((name) => join(directory, name));
  return paths
    .filter((path) => statSync(path).isFile())
    .map((path) => readFileSync(path, "latin1"))
    .join();
}

inBothVariants((env) => {
  test("a gateway restarts in an outage with its TLS and its private plugin, and leaks neither's secret", async (t) => {
    const { controlPlane, registry, secret, gateway, visit } = await startGateway(t, env);
    const served = { status: 200, body: "shop", headers: { "x-wasm": "private" } };
    expect(await visit()).toMatchObject(served);
    const rotated = tlsSecret();
    const keyLines = [secret, rotated].map(({ key }) => key.split("\n")[1]);
    const privateFiles = () => contentsOf(join(gateway.directory, "etc/istio/proxy"));
    controlPlane.put(rotated);
    const savedSecrets = join(gateway.directory, "etc/istio/proxy/holdfast/gateway-secrets");
    await until(() => expect(readFileSync(savedSecrets, "latin1")).toContain(keyLines[1]));

    registry.open = false;
    await controlPlane.goDown();
    await gateway.restart();
    await gateway.untilStatus({ ready: true, config: { source: "saved" }, wasmFailures: [] });
    expect(await visit()).toMatchObject(served);

    const reports = [await gateway.cli("history"), await gateway.cli("diff"), await gateway.status()];
    expect(reports).toMatchObject([{ code: 0 }, { code: 0 }, { ready: true }]);
    const exposed = [contentsOf(join(gateway.directory, "var/lib")), gateway.log(), JSON.stringify(reports)].join();
    expect(["PRIVATE KEY", PASSWORD, ...keyLines].filter((text) => exposed.includes(text))).toEqual([]);
    expect(await gateway.admin("/config_dump")).not.toContain(PASSWORD);
    expect(keyLines.map((line) => privateFiles().includes(line))).toEqual([false, true]);

    // The Secret is deleted during the outage, and the registry stays down.
    controlPlane.remove(rotated);
    await controlPlane.comeBack();
    await until(() => expect(privateFiles()).not.toContain(keyLines[1]));
    await gateway.untilStatus({ config: { source: "live" }, wasmFailures: [] });
    expect(await visit()).toMatchObject(served);

    await controlPlane.goDown();
    await gateway.restart();
    const waiting = expect.stringContaining("waiting for their routes or certificates");
    await gateway.untilStatus({ ready: false, config: { source: "saved" }, blockers: [waiting] });
    expect(await gateway.admin("/config_dump?resource=dynamic_warming_secrets")).toContain(SECRET_NAME);
  });
});

test.concurrent("a gateway whose keys may not be saved stays unready rather than serve without TLS", async (t) => {
  const { controlPlane, gateway, visit } = await startGateway(t, { HOLDFAST_SAVE_KEYS: "never" });
  expect(contentsOf(gateway.directory)).not.toContain("PRIVATE KEY");
  await controlPlane.goDown();
  await gateway.restart();
  await gateway.untilStatus({ ready: false, config: { source: "none", refusal: expect.stringContaining("secret") } });
  await controlPlane.comeBack();
  await gateway.untilReady();
  expect(await visit()).toMatchObject({ status: 200 });
});
