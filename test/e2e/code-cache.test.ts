import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { saveCodeCache } from "../../scripts/proxy-bundle.mjs";
import { cachePathOf, CHECKSUM_BYTES, chunksOf, codeCacheChecksum, loadBundle } from "../../src/cli/support/bundle.ts";
import { HOLDFAST } from "../support/command.ts";
import { startMesh } from "../support/mesh.ts";
import { succeed } from "../support/run-program.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";

/** A copy of the build, with a cache that this Node made. */
async function copyOfBuild(t) {
  const directory = temporaryDirectory(t);
  const [command, bundle, cache] = ["holdfast.cjs", "commands/proxy.cjs", "commands/proxy.cache"].map((name) =>
    join(directory, name),
  );
  cpSync(HOLDFAST, command);
  const built = join(dirname(HOLDFAST), "commands/proxy.cjs");
  for (const file of [built, ...chunksOf(built)]) cpSync(file, join(dirname(bundle), basename(file)));
  expect(await saveCodeCache(bundle)).toBe(true);
  return { command, bundle, cache };
}

test("proxy runs from its cache, but never from that of another bundle of the same length", async (t) => {
  const { command, bundle, cache } = await copyOfBuild(t);
  const edited = Buffer.from(readFileSync(bundle, "utf8").replace("the agent and Envoy", "THE AGENT AND ENVOY"));
  writeFileSync(bundle, edited);
  expect(await succeed([command, "proxy", "--help"])).toContain("THE AGENT AND ENVOY");

  // With a checksum that vouches for the old bytecode, the old text shows that it is what runs.
  const bytecode = readFileSync(cache).subarray(CHECKSUM_BYTES);
  writeFileSync(cache, Buffer.concat([codeCacheChecksum(edited, bytecode), bytecode]));
  expect(await succeed([command, "proxy", "--help"])).toContain("the agent and Envoy");
});

test.for([
  ["a block of zeros", (bytes) => bytes.fill(0, bytes.length >> 2, bytes.length >> 1)],
  ["a changed byte in each block", (bytes) => bytes.map((byte, index) => (index % 4096 === 999 ? ~byte : byte))],
  ["its second half missing", (bytes) => bytes.subarray(0, bytes.length / 2)],
  ["no content", () => ""],
])("a sidecar starts although its cache has %s", async ([, damage], t) => {
  const { command, bundle } = await copyOfBuild(t);
  for (const cache of [bundle, ...chunksOf(bundle)].map(cachePathOf)) {
    writeFileSync(cache, damage(readFileSync(cache)));
  }
  const { sidecar } = await startMesh(t, { agent: [command] });
  expect(await sidecar.status()).toMatchObject({ ready: true });
});

test("a chunk that is first needed after an upgrade has removed its file still loads, and only once", (t) => {
  const directory = temporaryDirectory(t);
  writeFiles(directory, {
    "agent.cjs": 'module.exports = () => require("./agent.late.cjs")',
    "agent.late.cjs": 'module.exports = { release: "old" }',
  });
  const loadLate = loadBundle(join(directory, "agent.cjs"));
  rmSync(join(directory, "agent.late.cjs"));
  expect(loadLate()).toEqual({ release: "old" });
  expect(loadLate()).toBe(loadLate());
});
