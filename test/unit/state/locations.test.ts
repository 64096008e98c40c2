import { mkdtempSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isMemoryBacked } from "../../../src/state/directories.ts";
import { openStateLocations } from "../../../src/state/open-locations.ts";
import { testRuntime } from "../../support/runtime.ts";
import { stateConfig } from "../../support/store.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";

function open(root, overrides) {
  const runtime = testRuntime();
  return { ...openStateLocations(stateConfig(root, overrides), runtime), runtime };
}

test("both directories are made for their owner alone", (t) => {
  const root = temporaryDirectory(t);
  const { stateDirectory, keyDirectory, status } = open(root);
  expect([stateDirectory, keyDirectory].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700]);
  expect(status()).toEqual({ directory: join(root, "state"), savesKeys: true });
});

test("a state directory that cannot be made gives way to the fallback, and then to memory", async (t) => {
  const root = temporaryDirectory(t);
  writeFiles(root, { state: "a file in the way" });
  const { status, runtime } = open(root);
  expect(status()).toMatchObject({
    directory: join(root, "proxy/holdfast-state"),
    writeError: expect.stringContaining("HOLDFAST_STATE_DIR"),
  });
  expect(await runtime.metrics.render()).toContain("holdfast_state_write_failures_total 1");

  const nowhere = open(root, { fallbackDirectory: join(root, "state/below") });
  expect(nowhere.status().directory).toBeNull();
  expect(nowhere.runtime.logLines.join("")).toContain("state is kept in memory");
});

test("keys are saved by default only where they stay in memory", (t) => {
  const inMemory = mkdtempSync("/dev/shm/holdfast-");
  t.onTestFinished(() => rmSync(inMemory, { recursive: true }));
  expect(open(inMemory, { saveKeys: "auto" }).status().savesKeys).toBe(true);
  expect(open(inMemory, { saveKeys: "never" }).status().savesKeys).toBe(false);

  // The temporary directory is in memory on some systems, and /proc is on none.
  const root = temporaryDirectory(t);
  expect(isMemoryBacked("/proc")).toBe(false);
  expect(open(root, { saveKeys: "auto" }).status().savesKeys).toBe(isMemoryBacked(root));
});

test("a failure is counted each time, logged once, and reported until that thing is saved", async (t) => {
  const { writeFailed, writeSucceeded, status, runtime } = open(temporaryDirectory(t));
  writeFailed("the key", new Error("no space"));
  writeFailed("the key", new Error("no space"));
  writeSucceeded("the config");
  expect(status().writeError).toBe("cannot save the key: no space");
  writeSucceeded("the key");
  expect(status().writeError).toBeUndefined();
  expect(runtime.logLines).toEqual([expect.stringContaining("cannot save"), expect.stringContaining("works again")]);
  expect(await runtime.metrics.render()).toContain("holdfast_state_write_failures_total 2");
});

test("a key in OUTPUT_CERTS counts as saved, since a restart finds it there", (t) => {
  const { keyDirectory, status } = open(temporaryDirectory(t), { saveKeys: "never", outputsKey: true });
  expect(keyDirectory).toBeUndefined();
  expect(status().savesKeys).toBe(true);
});
