import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { CDS } from "../../src/wire/type-urls.ts";
import { clusterNames } from "../support/envoy-config.ts";
import { call } from "../support/http.ts";
import { createService, inBothVariants, untilAnswers, untilSaved } from "../support/mesh.ts";
import { claimPort } from "../support/ports.ts";
import { badCluster } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { startSidecar } from "../support/sidecar.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";
import { until } from "../support/until.ts";

const buildDirectory = mkdtempSync(join(tmpdir(), "holdfast-"));
const SERVER = join(buildDirectory, "server");

beforeAll(async () => {
  const source = join(import.meta.dirname, "go-control-plane");
  const env = { ...process.env, CGO_ENABLED: "0" };
  await promisify(execFile)("go", ["build", "-buildvcs=false", "-o", SERVER, "."], { cwd: source, env });
}, 900_000);
afterAll(() => rmSync(buildDirectory, { recursive: true }));

async function createServer(t, authority) {
  const [directory, address] = [temporaryDirectory(t), `127.0.0.1:${await claimPort()}`];
  writeFiles(directory, authority.issue(["istiod.istio-system.svc"]));
  let child;
  t.onTestFinished(() => void child?.kill("SIGKILL"));
  const serve = (...resources) => {
    const encoded = resources.flat().map(({ type, body }) => ({ type, body: body.toString("base64") }));
    const flags = ["-address", address, "-chain", "chain", "-key", "key"];
    child ??= spawn(SERVER, flags, { cwd: directory, stdio: ["pipe", "inherit", "inherit"] });
    child.stdin.write(`${JSON.stringify(encoded)}\n`);
  };
  const kill = async () => {
    child.kill("SIGKILL");
    await once(child, "exit");
    child = undefined;
  };
  return { address, serve, kill };
}

inBothVariants((variantEnv) => {
  test("a sidecar outlasts an outage and a bad push of go-control-plane's", async (t) => {
    // go-control-plane has neither a CA nor a name table.
    const ca = await startControlPlane(t);
    const server = await createServer(t, ca.authority);
    const env = {
      ...variantEnv,
      CA_ADDR: ca.address.replace("127.0.0.1", "localhost"),
      ISTIO_META_DNS_CAPTURE: "false",
    };
    const [reviews, doomed, added] = await Promise.all(
      ["reviews", "doomed", "added"].map((name) => createService(t, name)),
    );
    server.serve(reviews.resources, doomed.resources);
    const sidecar = await startSidecar(t, {
      controlPlane: { address: server.address, root: ca.root, token: ca.token },
      env,
    });
    await sidecar.untilStatus({ config: { source: "live" }, saved: { overlay: false } });

    await server.kill();
    await sidecar.restart();
    await sidecar.untilStatus({ ready: true, config: { source: "saved" }, upstream: { cause: "refused" } });
    expect(await call(doomed.port)).toMatchObject({ status: 200, body: "doomed" });

    await untilSaved(sidecar, () => server.serve(reviews.resources, added.resources));
    await untilAnswers(added.port, "added");
    await until(async () => expect(await clusterNames(sidecar)).toEqual(["added", "reviews"]));

    // In state of the world this server answers each NACK with the same response again.
    server.serve(reviews.resources, added.resources, badCluster("bad"));
    await sidecar.untilStatus({ rejections: [{ type: CDS }] });
    await sidecar.restart();
    await sidecar.untilReady();
    expect(await call(added.port)).toMatchObject({ status: 200, body: "added" });
    await sidecar.untilStatus({ upstream: { connected: true }, rejections: [{ type: CDS }] });
    expect(await sidecar.envoyStat("cluster_manager.cds.update_rejected")).toBeLessThan(50);

    server.serve(reviews.resources);
    await sidecar.untilStatus({ config: { source: "live" }, rejections: [] });
    await until(async () => expect(await clusterNames(sidecar)).toEqual(["reviews"]));
  });
});
