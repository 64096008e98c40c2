import { existsSync } from "node:fs";
import { formatDuration } from "../base/duration.ts";
import { SDS } from "../wire/type-urls.ts";
import type { Snapshot, SnapshotKey } from "./snapshot.ts";

// Each gives the reason why saved config may not be replayed, to follow "the saved config is not used: ".

export function keyMismatch(saved: SnapshotKey, wanted: SnapshotKey): string | undefined {
  const names = new Set([...Object.keys(saved), ...Object.keys(wanted)]);
  const differences = [...names]
    .filter((name) => (saved[name] ?? "") !== (wanted[name] ?? ""))
    .map((name) => `${name} was "${saved[name] ?? ""}" and is now "${wanted[name] ?? ""}"`);
  return differences.length > 0 ? `it was made for another proxy (${differences.join("; ")})` : undefined;
}

export function expiry(ageMs: number, maxAgeMs: number): string | undefined {
  if (ageMs < maxAgeMs) return undefined;
  const [age, limit] = [formatDuration(ageMs), formatDuration(maxAgeMs)];
  return `it has expired (a control plane last confirmed it ${age} ago, and HOLDFAST_MAX_STATE_AGE is ${limit})`;
}

/** Envoy would wait 15 s for a missing secret, and then turn ready with broken TLS. */
export function missingSecret(snapshot: Snapshot | undefined, savesKeys: boolean): string | undefined {
  const name = snapshot?.secretNames.find((candidate) => !snapshot.types.get(SDS)?.resources.has(candidate));
  if (name === undefined) return undefined;
  return `it needs the secret ${name}, which was not saved${savesKeys ? "" : " (see HOLDFAST_SAVE_KEYS)"}`;
}

export function missingFile(snapshot: Snapshot | undefined): string | undefined {
  const file = snapshot?.files.find((path) => !existsSync(path));
  return file === undefined ? undefined : `it needs the Wasm module ${file}, which is gone`;
}
