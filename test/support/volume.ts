import { existsSync, mkdirSync, mkdtempSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { writeFiles } from "./temporary.ts";

/** Creates or updates a volume as kubelet does: a new hidden directory, and one rename of the link `..data`. */
export function projectVolume(directory, files) {
  mkdirSync(directory, { recursive: true });
  const dataLink = join(directory, "..data");
  const previous = existsSync(dataLink) ? readlinkSync(dataLink) : undefined;
  const next = mkdtempSync(join(directory, "..version-"));
  writeFiles(next, files);
  symlinkSync(basename(next), `${dataLink}_tmp`);
  renameSync(`${dataLink}_tmp`, dataLink);
  for (const name of Object.keys(files)) {
    if (!existsSync(join(directory, name))) symlinkSync(join("..data", name), join(directory, name));
  }
  if (previous) rmSync(join(directory, previous), { recursive: true });
}
