// Saves the bytecode that a bundle's `rehearse` compiles, so that each later start skips that work.
import { spawnSync } from "node:child_process";
import { readdir, rm } from "node:fs/promises";
import path from "node:path";
import { build } from "esbuild";

const PROGRAM = `
  import { writeFileSync } from "node:fs";
  import { codeCachePath, loadBundle } from "./src/cli/support/bundle.ts";
  const { exports, codeCache } = loadBundle(process.argv[1]);
  exports.rehearse().then(() => writeFileSync(codeCachePath(process.argv[1]), codeCache()));`;

/** Call it before bundling: V8 would take an earlier cache for that of any new bundle of the same length. */
export async function removeCodeCaches(directory) {
  const files = await readdir(directory).catch(() => []);
  for (const file of files.filter((name) => name.endsWith(".cache"))) await rm(path.join(directory, file));
}

/** It runs in a fresh Node, since V8 accepts a cache only under the flags that it was made with. */
export async function writeCodeCache(root, bundlePath) {
  const stdin = { contents: PROGRAM, resolveDir: root };
  const { outputFiles } = await build({ stdin, bundle: true, platform: "node", write: false });
  const { status } = spawnSync(process.execPath, ["-e", outputFiles[0].text, bundlePath], {
    cwd: root,
    stdio: "inherit",
  });
  if (status !== 0) throw new Error(`cannot make the code cache of ${bundlePath}`);
}
