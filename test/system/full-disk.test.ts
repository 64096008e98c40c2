import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LDS } from "../../src/wire/type-urls.ts";
import { call } from "../support/http.ts";
import { startMesh } from "../support/mesh.ts";
import { denyFilter, listener } from "../support/resources.ts";
import { contentOf, KEY, openTestStore } from "../support/store.ts";
import { temporaryDirectory } from "../support/temporary.ts";
import { until } from "../support/until.ts";

const VOLUME_BYTES = 2 ** 20;

/** A small file system in a mount namespace of its own, which goes with the process that holds it. */
async function smallVolume(t) {
  const mountPoint = temporaryDirectory(t);
  const script = `mount -t tmpfs -o size=${VOLUME_BYTES} none "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", ["--mount", "sh", "-c", script, mountPoint], { stdio: ["pipe", "pipe", "inherit"] });
  t.onTestFinished(() => void holder.kill());
  const [said] = await Promise.race([once(holder.stdout, "data"), once(holder, "exit")]);
  expect(String(said)).toBe("mounted\n");
  return `/proc/${holder.pid}/root${mountPoint}`;
}

test("on a full disk a new policy still applies, and a restart does not bring back the old one", async (t) => {
  const volume = await smallVolume(t);
  const { controlPlane, sidecar, reviews } = await startMesh(t, { env: { HOLDFAST_STATE_DIR: join(volume, "state") } });
  const untilDenied = () => until(async () => expect((await call(reviews.port, "/admin")).status).toBe(403));
  expect(() => writeFileSync(join(volume, "filler"), Buffer.alloc(VOLUME_BYTES))).toThrow("ENOSPC");

  controlPlane.put(listener("reviews", reviews.port, { httpFilters: [denyFilter("/admin")] }));
  await untilDenied();
  await sidecar.untilStatus({ ready: true, saved: null, state: { writeError: expect.stringContaining("no space") } });
  expect(await sidecar.metric("holdfast_state_write_failures_total")).toBeGreaterThan(0);

  await controlPlane.goDown();
  await sidecar.restart();
  await sidecar.untilStatus({
    ready: false,
    config: { source: "none", refusal: expect.stringContaining("withdrawn") },
  });

  await controlPlane.comeBack();
  await untilDenied();
  rmSync(join(volume, "filler"));
  await sidecar.untilStatus({ ready: true, saved: { overlay: false } });
});

test("history makes way for the current config on a volume that is too small for both", async (t) => {
  const run = await openTestStore(t, { directory: join(await smallVolume(t), "state") });
  for (let push = 1; push <= 40; push++) {
    const snapshot = await run.accept({ [LDS]: { in: "policy".padEnd(80_000 + push) } });
    // If the write failed, this is its retry.
    await run.store.flush();
    expect(contentOf((await (await run.restart()).store.load(KEY)).snapshot)).toEqual(contentOf(snapshot));
  }
  expect(run.log()).toContain("no space");
});
