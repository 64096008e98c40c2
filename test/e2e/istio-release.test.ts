// Which Istio release the proxy says it is, in an image and on a VM.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HOLDFAST, holdfast } from "../support/command.ts";
import { POD_VARIABLES } from "../support/context.ts";
import { startMesh } from "../support/mesh.ts";
import { temporaryDirectory } from "../support/temporary.ts";

const COALESCE = "envoy.reloadable_features.coalesce_lb_rebuilds_on_batch_update";

const printing = (text) => `#!/bin/sh\necho '${text}'\n`;
const envoy = (version) => printing(`envoy  version: 0f0f/${version}/Clean/RELEASE/BoringSSL`);
const stockAgent = (version) => printing(`client version: ${version}`);

/** The bootstrap beside these files, where a value of `HOLDFAST` is a link to the command. */
async function bootstrapWith(t, files, env = {}) {
  const cwd = temporaryDirectory(t);
  mkdirSync(join(cwd, "bin"));
  for (const [name, content] of Object.entries(files)) {
    if (content === HOLDFAST) symlinkSync(HOLDFAST, join(cwd, "bin", name));
    else writeFileSync(join(cwd, "bin", name), content, { mode: 0o755 });
  }
  const PROXY_CONFIG = JSON.stringify({ binaryPath: join(cwd, "bin/envoy") });
  const { stdout } = await holdfast(["bootstrap"], { cwd, env: { ...POD_VARIABLES, PROXY_CONFIG, ...env } });
  const { node, layered_runtime } = JSON.parse(stdout);
  return { metadata: node.metadata, runtime: layered_runtime.layers[0].static_layer };
}

test("an image's record gives the version and the SHA, and the variables override what istiod is told", async (t) => {
  const files = { envoy: envoy("1.37.6-dev"), "envoy.istio-release": "client version: 1.29.6\nproxy sha: 8f4f\n" };
  expect((await bootstrapWith(t, files)).metadata).toMatchObject({ ISTIO_VERSION: "1.29.6", ISTIO_PROXY_SHA: "8f4f" });
  const env = { ISTIO_META_ISTIO_VERSION: "1.31.1", ISTIO_META_ISTIO_PROXY_SHA: "mine" };
  const { metadata, runtime } = await bootstrapWith(t, files, env);
  expect(metadata).toMatchObject({ ISTIO_VERSION: "1.31.1", ISTIO_PROXY_SHA: "mine" });
  expect(Object.keys(runtime), "this Envoy has no such feature").not.toContain(COALESCE);
});

test.for([
  ["the stock agent that was moved aside", { "pilot-agent.stock": stockAgent("1.30.3") }, "1.30.3"],
  ["the stock agent in its place", { "pilot-agent": stockAgent("1.30.2-vendor") }, "1.30.2-vendor"],
  ["Envoy, past an agent of another release", { "pilot-agent.stock": stockAgent("1.29.6") }, "1.30.0"],
  ["Envoy, when pilot-agent is Holdfast", { "pilot-agent": HOLDFAST }, "1.30.0"],
  ["Envoy, past a record that is cut short", { "envoy.istio-release": "client ver" }, "1.30.0"],
  ["Envoy, past an agent that fails", { "pilot-agent.stock": "#!/bin/sh\nexit 1\n" }, "1.30.0"],
  [
    "Envoy, past an agent that prints a version and then fails",
    { "pilot-agent.stock": `${stockAgent("1.30.3")}/bin/sleep 0.2\nexit 1\n` },
    "1.30.0",
  ],
  [
    "a stock agent that prints its line in pieces",
    { "pilot-agent.stock": "#!/bin/sh\nprintf 'client version: 1.30.1'\n/bin/sleep 0.2\necho 2\n" },
    "1.30.12",
  ],
  ["an Envoy older than we support", { envoy: envoy("1.36.4") }, "1.28.0"],
  ["an Envoy newer than we support", { envoy: envoy("1.44.0") }, "1.31.0"],
])("with no record, the version comes from %s", async ([, files, expected], t) => {
  const { metadata } = await bootstrapWith(t, { envoy: envoy("1.38.4-dev"), ...files });
  expect(metadata.ISTIO_VERSION).toBe(expected);
});

test.for([
  ["1.37.6-dev", undefined],
  ["1.38.4-dev", false],
])("Envoy %s gets only the runtime flags that it has", async ([version, expected], t) => {
  expect((await bootstrapWith(t, { envoy: envoy(version) })).runtime[COALESCE]).toBe(expected);
});

test("doctor finds a version that is not the running Envoy's", async (t) => {
  const { sidecar } = await startMesh(t, { env: { ISTIO_META_ISTIO_VERSION: "1.27.2" } });
  expect(sidecar.log()).toMatch(/\twarn\tthis is Istio 1\.27\.2, going by ISTIO_META_ISTIO_VERSION.* supports only/);
  const { findings } = JSON.parse((await sidecar.cli("doctor", "-o", "json")).stdout);
  const summary = expect.stringMatching(/reports Istio 1\.27\.2, but runs Envoy 1\.\d+/);
  expect(findings).toContainEqual(expect.objectContaining({ code: "version-mismatch", severity: "warning", summary }));
});
