// Saves the bytecode that `proxy` compiles on its way to being ready, so that each later start skips that work.
import { spawnSync } from "node:child_process";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import path from "node:path";
import { build } from "esbuild";

const PROGRAMS = ["main", "recorder", "stand-in-envoy"];

/** Call it before bundling: V8 would take an earlier cache for that of any new bundle of the same length. */
export async function removeCodeCaches(directory) {
  const files = await readdir(directory).catch(() => []);
  for (const file of files.filter((name) => name.endsWith(".cache"))) await rm(path.join(directory, file));
}

/** `options` are esbuild's. Where the rehearsal cannot run, as with no loopback network, the build is still good. */
export async function writeCodeCache(commandsDirectory, options) {
  const outdir = await mkdtemp(path.join(commandsDirectory, "../rehearsal-"));
  try {
    await build({ ...options, entryPoints: PROGRAMS.map((name) => `scripts/rehearsal/${name}.ts`), outdir });
    const { status } = spawnSync(process.execPath, [path.join(outdir, "main.cjs"), commandsDirectory], {
      stdio: "inherit",
    });
    if (status !== 0) console.error("Warning: no code cache was made, so `proxy` will start about 0.1 s later.");
  } finally {
    await rm(outdir, { recursive: true });
  }
}
