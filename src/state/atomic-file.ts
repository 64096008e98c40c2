import { constants } from "node:fs";
import { type FileHandle, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { errorCode } from "../base/errors.ts";

/** Makes a new file whose writes return once they are on disk. What had its name is removed, and never followed. */
export async function createSyncedFile(path: string, mode: number): Promise<FileHandle> {
  const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL | constants.O_DSYNC;
  try {
    return await open(path, flags, mode);
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
    await rm(path);
    return open(path, flags, mode);
  }
}

/**
 * Replaces a file so that a kill or a power cut at any point leaves the whole old content or the whole new one.
 * Writes to one path must not overlap. The temporary name is fixed, so that kills cannot pile up leftovers.
 */
export async function writeFileAtomically(path: string, content: string | Uint8Array, mode: number): Promise<void> {
  const temporary = join(dirname(path), `.${basename(path)}.tmp`);
  try {
    const file = await createSyncedFile(temporary, mode);
    try {
      // The umask must not decide who else can read it.
      if (mode & 0o077) await file.chmod(mode);
      await file.writeFile(content);
    } finally {
      await file.close();
    }
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => undefined);
    throw error;
  }
}
