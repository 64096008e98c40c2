import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { dump as toYaml, load as loadYaml } from "js-yaml";
import { expect, test } from "vitest";
import { createAuthority } from "../support/authority.ts";
import { holdfast } from "../support/command.ts";
import { claimPort } from "../support/ports.ts";
import { asDump, certificateSecret, GOOD_ROUTES, reviewsConfig, subsetName } from "../support/reviews-config.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";

const dumpText = (config) => JSON.stringify(asDump(config), null, 1);

test("doctor exits with 0, 1 or 2 for a healthy dump, a broken one and one that is cut off", async (t) => {
  const cwd = temporaryDirectory(t);
  const broken = dumpText(reviewsConfig());
  writeFiles(cwd, {
    "good.json.gz": gzipSync(dumpText(reviewsConfig({ routes: GOOD_ROUTES }))),
    "cut.json": broken.slice(0, 999),
  });
  expect(await holdfast(["doctor", "-f", "good.json.gz"], { cwd })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^No problems found\./),
  });
  const { code, stdout } = await holdfast(["doctor", "-f", "-", "-o", "json"], { input: broken });
  expect([code, JSON.parse(stdout).findings.map(({ resource }) => resource)]).toEqual([
    1,
    ["nope", "v3"].map((name) => subsetName(name)),
  ]);
  expect(await holdfast(["doctor", "-f", "cut.json"], { cwd })).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("cut.json is cut off"),
  });
});

test("proxy-config never prints an empty table, and takes endpoints from a second file", async (t) => {
  const cwd = temporaryDirectory(t);
  const statuses = { cluster_statuses: [{ name: subsetName("v1"), host_statuses: [{}, {}, {}] }] };
  writeFiles(cwd, {
    "dump.json": dumpText({ ...reviewsConfig(), endpoints: undefined }),
    "clusters.json": JSON.stringify(statuses),
  });
  expect(await holdfast(["pc", "endpoint", "-f", "dump.json"], { cwd })).toMatchObject({
    code: 255,
    stdout: "",
    stderr: expect.stringMatching(/dump.json has no endpoints.*include_eds/),
  });
  expect(await holdfast(["pc", "routes", "-f", "dump.json", "--name", "80"], { cwd })).toEqual({
    code: 0,
    stdout: "",
    stderr: "No routes match the filter.\nThe route configurations are 9080.\n",
  });
  const both = await holdfast(
    ["proxy-config", "clusters", "-f", "dump.json", "-f", "clusters.json", "--subset", "v1"],
    { cwd },
  );
  expect(both.stdout).toMatch(/^SERVICE FQDN .*\nreviews\S+ +9080 +v1 +outbound +EDS +reviews.default +3\/3 +\S+\n$/);
});

test("YAML that lost its end is called cut off, whether or not what was asked for is in it", async () => {
  const whole = toYaml(asDump(reviewsConfig()));
  const input = whole.slice(0, whole.indexOf("connect_timeout") + "connect_timeout: 5".length);
  const warning = expect.stringContaining("may be cut off");
  expect(await holdfast(["doctor", "-f", "-"], { input })).toMatchObject({ code: 2, stderr: warning });
  expect(await holdfast(["pc", "clusters", "-f", "-"], { input })).toMatchObject({ code: 0, stderr: warning });
});

test("a key that a dump holds is not printed", async () => {
  const secret = certificateSecret("default", createAuthority().issue(["a"]));
  const { stdout } = await holdfast(["pc", "secret", "-f", "-", "-o", "yaml"], {
    input: dumpText({ secrets: [secret] }),
  });
  expect(loadYaml(stdout).dynamicActiveSecrets[0].secret.tlsCertificate).toEqual({
    certificateChain: { inlineBytes: secret.tls_certificate.certificate_chain.inline_bytes },
    privateKey: { inlineBytes: "[redacted]" },
  });
});

test("with no sidecar to ask, the commands say where to run them", async (t) => {
  const cwd = temporaryDirectory(t);
  const env = { PROXY_CONFIG: JSON.stringify({ statusPort: await claimPort(), proxyAdminPort: await claimPort() }) };
  const refused = expect.stringMatching(/connection refused.*sidecar's container/);
  expect(await holdfast(["doctor"], { cwd, env })).toMatchObject({ code: 2, stderr: refused });
  expect(await holdfast(["status"], { cwd, env })).toMatchObject({ code: 255, stderr: refused });
  expect((await holdfast(["pc", "clusters", "--dir", join(cwd, ".")], { env })).stderr).toContain(
    "no agent has run in",
  );
});
