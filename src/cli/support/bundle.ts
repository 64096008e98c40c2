// Loads a command's bundle, with V8's bytecode for it if the build saved that. Node's own compile cache will not do:
// it serves only the user and the kind of processor that filled it, and holds only the bundle's outermost function.
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { Script } from "node:vm";

type ModuleFunction = (
  exports: object,
  module: object,
  require: (id: string) => unknown,
  filename: string,
  directory: string,
) => void;

/** With padding, since V8 would copy bytecode that does not start at a multiple of 8. */
export const CHECKSUM_BYTES = 8;

export function cachePathOf(path: string): string {
  return path.replace(/\.cjs$/, ".cache");
}

/** The files that a bundle was split into: for `proxy.cjs`, each `proxy.*.cjs`. */
export function chunksOf(path: string): string[] {
  const prefix = basename(path, "cjs");
  const isChunk = (name: string): boolean => name.startsWith(prefix) && name.slice(prefix.length).endsWith(".cjs");
  return readdirSync(dirname(path))
    .filter(isChunk)
    .map((name) => join(dirname(path), name));
}

/**
 * V8 crashes on damaged bytecode, and would take that of another Node release or of any source of the same length.
 * So a cache starts with a checksum of all three.
 */
export function codeCacheChecksum(source: Buffer, bytecode: Buffer): Buffer {
  const { crc32 } = process.getBuiltinModule("node:zlib");
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(bytecode, crc32(source, crc32(process.version + process.arch))));
  return checksum;
}

function readBytecode(path: string, source: Buffer): Buffer | undefined {
  try {
    const cache = readFileSync(cachePathOf(path));
    const bytecode = cache.subarray(CHECKSUM_BYTES);
    return codeCacheChecksum(source, bytecode).equals(cache.subarray(0, CHECKSUM_BYTES)) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

export function compile(path: string, source: Buffer, cachedData?: Buffer): Script {
  const wrapped = `(function (exports, module, require, __filename, __dirname) {${source.toString()}\n})`;
  return new Script(wrapped, { filename: path, cachedData });
}

/** As `require`. Without a valid cache it only takes longer. */
export function loadBundle(entryPath: string): unknown {
  const directory = dirname(entryPath);
  const requireOther = createRequire(entryPath);
  const idOf = (path: string): string => `./${basename(path)}`;
  // Some chunks are first needed days later, when an upgrade may have replaced the files.
  const sources = new Map([entryPath, ...chunksOf(entryPath)].map((path) => [idOf(path), readFileSync(path)]));
  const modules = new Map<string, { exports: unknown }>();

  function require(id: string): unknown {
    const loaded = modules.get(id);
    if (loaded) return loaded.exports;
    const source = sources.get(id);
    if (!source) return requireOther(id);
    sources.delete(id);
    const module = { exports: {} };
    modules.set(id, module);
    const path = join(directory, id);
    const run = compile(path, source, readBytecode(path, source)).runInThisContext() as ModuleFunction;
    run(module.exports, module, require, path, directory);
    return module.exports;
  }

  return require(idOf(entryPath));
}
