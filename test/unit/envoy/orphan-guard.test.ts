import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { temporaryDirectory } from "../../support/temporary.ts";

// The end-to-end tests cover the shell's watcher with a real Envoy. An image without a shell gets this one.
test("without a shell, a watcher in Node kills the latest child of an agent that was killed", async (t) => {
  const outfile = join(temporaryDirectory(t), "guard.cjs");
  buildSync({ entryPoints: ["src/envoy/orphan-guard.ts"], bundle: true, platform: "node", outfile });
  const [earlier, latest] = [0, 1].map(() => spawn(process.execPath, ["-e", "setTimeout(() => {}, 120000)"]));
  t.onTestFinished(() => [earlier, latest].forEach((child) => child.kill()));
  const agent = `
    const guard = new (require(${JSON.stringify(outfile)}).OrphanGuard)(console, false);
    for (const pid of [${earlier.pid}, undefined, ${latest.pid}]) guard.guard(pid);
    process.kill(process.pid, "SIGKILL");`;
  spawn(process.execPath, ["-e", agent]);
  expect(await once(latest, "exit")).toEqual([null, "SIGKILL"]);
  earlier.kill("SIGTERM");
  expect(await once(earlier, "exit")).toEqual([null, "SIGTERM"]);
});
