// Saves V8's bytecode for a bundle and its chunks. `saveCodeCache` in proxy-bundle.mjs runs it under the agent's flags.
// Usage: code-cache COMMAND BUNDLE
import { readFileSync, writeFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { cachePathOf, chunksOf, codeCacheChecksum, compile } from "../src/cli/support/bundle.ts";

/** V8 would compile a function only at its first call. It has no other switch for that, and this process runs no agent. */
function bytecodeOf(path: string, source: Buffer): Buffer {
  setFlagsFromString("--no-lazy");
  const script = compile(path, source);
  // A cache is accepted only under the flags that are in force when it is saved.
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

const bundle = process.argv[3] ?? "";
for (const path of [bundle, ...chunksOf(bundle)]) {
  const source = readFileSync(path);
  const bytecode = bytecodeOf(path, source);
  writeFileSync(cachePathOf(path), Buffer.concat([codeCacheChecksum(source, bytecode), bytecode]));
}
