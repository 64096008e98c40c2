import type { Rejection } from "../wire/agent-status.ts";
import type { Variant } from "../wire/discovery.ts";
import { EDS, SDS, WDS } from "../wire/type-urls.ts";

export type { Rejection };

/** Immutable. A resource that did not change keeps its object, which spares the store a comparison of bytes. */
export interface StoredResource {
  /** Empty for all of istiod's types but workloads. */
  readonly version: string;
  /** The encoded resource, without its `Any` or `Resource` wrapper. Reading it may unpack it: see bodies.ts. */
  readonly body: Uint8Array;
}

/** By name. The name table and the trust bundle have the empty name. */
export type Resources = ReadonlyMap<string, StoredResource>;

/** Immutable. A type that did not change keeps its object from one snapshot to the next. */
export interface ResourceSet {
  /** The version of the last response of this type. */
  readonly version: string;
  readonly resources: Resources;
}

/** The resources of one type whose latest version Envoy has not ACKed. Of each, it has the last that it found good. */
export interface Unconfirmed {
  readonly names: readonly string[];
  /** The last version that it is known to have applied, if there is one. */
  readonly accepted: Resources;
  /** The later versions that it may have applied: one set for each response, oldest first. */
  readonly later: readonly Resources[];
}

/** Types that follow Pods and certificates rather than what an operator wrote. A change in them is no revision. */
export const CHURNING_TYPES: ReadonlySet<string> = new Set([EDS, WDS, SDS]);

/** What must be equal for a snapshot to suit a client, as named texts, so that a refusal can say which differs. */
export type SnapshotKey = { readonly variant: Variant } & Readonly<Record<string, string>>;

/** The config of one proxy at one time. */
export interface Snapshot {
  readonly key: SnapshotKey;
  readonly takenAtMs: number;
  /** The address that it came from. */
  readonly controlPlane: string;
  /** By type URL. Secrets are here in memory, but never reach the state directory or history. */
  readonly types: ReadonlyMap<string, ResourceSet>;
  /** Secrets that the client had asked for and been given. */
  readonly secretNames: readonly string[];
  /** Local files that its extension configs name. */
  readonly files: readonly string[];
  /** Of an overlay, by type URL. */
  readonly unconfirmed?: ReadonlyMap<string, Unconfirmed>;
  /** Of an overlay: which of CDS and LDS Envoy has never ACKed, so that it was never ready. */
  readonly neverAcked?: readonly string[];
  /** Of an overlay: the NACKs that were unresolved. */
  readonly rejections?: readonly Rejection[];
}

/** What a new Envoy would be given: the overlay if there is one, and else the snapshot. */
export interface SavedConfig {
  /** The last config that Envoy accepted as a whole. */
  readonly snapshot?: Snapshot;
  /** What Envoy has had since, if a NACK, a missing name or pushes without pause kept that from being a snapshot. */
  readonly overlay?: Snapshot;
}

/** The yardstick of the deletion guard, without the bodies. */
export interface GuardBase {
  readonly revision: number;
  readonly clusterNames: ReadonlySet<string>;
  readonly endpointCount: number;
}

export interface Pin {
  readonly revision: number;
  readonly sinceMs: number;
  readonly untilMs: number;
  /** The revision's endpoints are pinned too. */
  readonly endpoints?: boolean;
}

/** By default, values are the same only if they are one object. An absent map is an empty one. */
export function sameEntries<Value>(
  one: ReadonlyMap<string, Value> | undefined,
  other: ReadonlyMap<string, Value> | undefined,
  isSame: (one: Value, other: Value) => boolean = Object.is,
): boolean {
  if ((one?.size ?? 0) !== (other?.size ?? 0)) return false;
  return [...(one ?? [])].every(([name, value]) => other?.has(name) && isSame(value, other.get(name) as Value));
}
