import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

export interface Bundle<Exports> {
  readonly exports: Exports;
  /** The bytecode of every function that has run so far. */
  readonly codeCache: () => Buffer;
}

type ModuleFunction = (module: object, require: NodeJS.Require, filename: string, directory: string) => void;

/** V8's own check would pass a cache from another Node release with the same V8, so the name says whose it is. */
export function codeCachePath(bundlePath: string): string {
  return bundlePath.replace(/\.cjs$/, `.${process.version}-${process.arch}.cache`);
}

function readCodeCache(bundlePath: string): Buffer | undefined {
  try {
    return readFileSync(codeCachePath(bundlePath));
  } catch {
    return undefined;
  }
}

/** As `require`, but with the code cache that the build left beside the file. Without one it only takes longer. */
export function loadBundle<Exports>(path: string): Bundle<Exports> {
  // Asked for text, Node would read the file a few kilobytes at a time.
  const code = readFileSync(path).toString();
  const source = `(function (module, require, __filename, __dirname) {${code}\n})`;
  const script = new Script(source, { filename: path, cachedData: readCodeCache(path) });
  const module = { exports: {} as Exports };
  (script.runInThisContext() as ModuleFunction)(module, createRequire(path), path, dirname(path));
  return { exports: module.exports, codeCache: () => script.createCachedData() };
}
