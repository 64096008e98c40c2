import { accessSync, chmodSync, constants, mkdirSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { errorCode } from "../base/errors.ts";

const TMPFS_MAGIC = 0x01021994;
const RAMFS_MAGIC = 0x858458f6;

/** Node's own `recursive` never returns where mkdir keeps answering ENOENT, as it does below /proc. */
function makeDirectories(path: string, mode?: number): void {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  makeDirectories(dirname(path));
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (errorCode(error) !== "EEXIST" || !statSync(path).isDirectory()) throw error;
  }
}

/**
 * Makes the directory for its owner alone, if there is none, and throws if it cannot be written. It writes no trial
 * file: a directory on a full disk may still hold the state that this start needs.
 */
export function ensureWritableDirectory(path: string): void {
  makeDirectories(path, 0o700);
  accessSync(path, constants.W_OK | constants.X_OK);
}

/** Like {@link ensureWritableDirectory}, and closes a directory that was already there to other users. */
export function ensurePrivateDirectory(path: string): void {
  ensureWritableDirectory(path);
  chmodSync(path, 0o700);
}

export function isMemoryBacked(path: string): boolean {
  return [TMPFS_MAGIC, RAMFS_MAGIC].includes(statfsSync(path).type);
}
