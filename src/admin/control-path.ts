import { open } from "node:fs/promises";
import { basename, dirname } from "node:path";

/** Linux cuts the address of a Unix socket short after this, without a word. */
const LONGEST_SOCKET_PATH = 107;

/** Hands `use` a name for the socket that fits an address, however deep its directory is. */
export async function withShortPath<Result>(path: string, use: (path: string) => Promise<Result>): Promise<Result> {
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return use(path);
  const directory = await open(dirname(path), "r");
  try {
    return await use(`/proc/self/fd/${directory.fd}/${basename(path)}`);
  } finally {
    await directory.close();
  }
}
