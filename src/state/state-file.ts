import { createHash } from "node:crypto";
import { readFile, rename } from "node:fs/promises";
import { describeError, errorCode } from "../base/errors.ts";
import { writeFileAtomically } from "./atomic-file.ts";

/** A state file is one line, `holdfast <kind> <version> <SHA-256 of the payload>`, and then the payload. */
export interface StateFormat {
  readonly kind: string;
  readonly version: number;
}

export type StateFileReading =
  | { readonly outcome: "read"; readonly payload: Buffer; readonly version: number }
  | { readonly outcome: "absent" }
  /** A later release wrote it. Leave it untouched, so that rolling forward finds it. */
  | { readonly outcome: "newer"; readonly reason: string }
  | { readonly outcome: "damaged"; readonly reason: string };

const LONGEST_HEADER = 256;

function checksum(payload: Uint8Array): string {
  return createHash("sha256").update(payload).digest("hex");
}

export function encodeStateFile({ kind, version }: StateFormat, payload: Uint8Array): Buffer {
  return Buffer.concat([Buffer.from(`holdfast ${kind} ${version} ${checksum(payload)}\n`), payload]);
}

export function decodeStateFile(format: StateFormat, bytes: Buffer): StateFileReading {
  const header = /^holdfast (\S+) (\d+)(?: (.*))?\n/.exec(bytes.toString("latin1", 0, LONGEST_HEADER));
  if (header?.[1] !== format.kind) return { outcome: "damaged", reason: `it is not a Holdfast ${format.kind} file` };
  const version = Number(header[2]);
  if (version > format.version) {
    return { outcome: "newer", reason: `its format is ${version}, and this release reads up to ${format.version}` };
  }
  const payload = bytes.subarray(header[0].length);
  if (checksum(payload) !== header[3]) return { outcome: "damaged", reason: "its checksum does not match" };
  return { outcome: "read", payload, version };
}

export function writeStateFile(path: string, format: StateFormat, payload: Uint8Array): Promise<void> {
  return writeFileAtomically(path, encodeStateFile(format, payload), 0o600);
}

/** Never rejects. */
export async function readStateFile(path: string, format: StateFormat): Promise<StateFileReading> {
  try {
    return decodeStateFile(format, await readFile(path));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return { outcome: "absent" };
    return { outcome: "damaged", reason: `it cannot be read: ${describeError(error)}` };
  }
}

/** Moves an unusable file out of the way, where a person can still look at it. Never rejects. */
export async function setAside(path: string): Promise<void> {
  await rename(path, `${path}.set-aside`).catch(() => undefined);
}
