// Builds `proxy` for a quick start. It is split at each `import()`, so that Envoy's launch waits for little code and a
// feature that is not used takes no memory. Each chunk is compiled ahead of time.
import { spawnSync } from "node:child_process";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { build, transform } from "esbuild";
import ts from "typescript";

const root = path.resolve(import.meta.dirname, "..");

/**
 * TypeScript makes each export a plain property. esbuild would put two getters in the way of every use of one, which
 * costs a start about 10 ms.
 * @param {string} chunk
 */
function toCommonJs(chunk) {
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ESNext };
  return ts.transpileModule(chunk, { fileName: "chunk.js", compilerOptions }).outputText;
}

/**
 * esbuild splits only ES modules, which a code cache cannot hold, so each chunk is then turned into CommonJS.
 * @param {import("esbuild").BuildOptions} options
 * @param {string} outdir
 */
export async function buildProxy(options, outdir) {
  const { format, target, platform, supported, minify } = options;
  const { outputFiles, metafile } = await build({
    ...options,
    entryPoints: ["src/cli/proxy.ts"],
    outdir,
    chunkNames: "proxy.[name]-[hash]",
    format: "esm",
    splitting: true,
    supported: {},
    write: false,
    metafile: true,
  });
  await mkdir(outdir, { recursive: true });
  // An earlier build's chunks have other names.
  for (const name of await readdir(outdir)) if (name.startsWith("proxy.")) await rm(path.join(outdir, name));
  for (const { path: file, text } of outputFiles) {
    const { code } = await transform(toCommonJs(text), { format, target, platform, supported, minify });
    await writeFile(file, code);
  }
  return { metafile };
}

/**
 * Through the launcher, since V8 takes a cache only under the flags that it was made with. Says whether it worked.
 * @param {string} bundle
 */
export async function saveCodeCache(bundle) {
  const directory = await mkdtemp(path.join(tmpdir(), "holdfast-build-"));
  try {
    const outfile = path.join(directory, "code-cache.cjs");
    await build({ entryPoints: [path.join(root, "scripts/code-cache.ts")], outfile, bundle: true, platform: "node" });
    const launcher = await readFile(path.join(root, "src/launcher.sh"), "utf8");
    const env = { PATH: path.dirname(process.execPath) };
    const args = ["-p", "-c", launcher, outfile, "proxy", bundle];
    return spawnSync("/bin/bash", args, { env, stdio: "inherit" }).status === 0;
  } finally {
    await rm(directory, { recursive: true });
  }
}
