import { randomUUID } from "node:crypto";
import { SDS, shortTypeName } from "../../wire/type-urls.ts";
import type { Sliced } from "../slices.ts";
import {
  isAccepted,
  type Manifest,
  type OverlayRecord,
  type PartId,
  partsOf,
  rejectedTypes,
  type RevisionRecord,
  type SnapshotRecord,
  type TypeRecord,
  typeUrlOf,
  type UnconfirmedRecord,
} from "../disk/manifest.ts";
import { changesBetween, isEmpty, type Part, type Resources, sizeOf } from "../disk/part.ts";
import { looksLikeResend } from "./resend.ts";
import { bytesOf } from "./retention.ts";
import {
  CHURNING_TYPES,
  type Rejection,
  sameEntries,
  type Snapshot,
  type SnapshotKey,
  type StoredResource,
} from "../snapshot.ts";

/** A set is written whole after this many parts, which bounds the files that a restart reads. */
export const LONGEST_CHAIN = 32;
const LONGEST_REJECTION = 4096;
const NAME_ONLY: StoredResource = { version: "", body: new Uint8Array() };
const NONE: Resources = new Map();

/** In rising order. */
const Change = { none: 0, likelyResend: 1, real: 2 } as const;

/** A snapshot, and how it is stored. */
export interface Recorded {
  readonly snapshot: Snapshot;
  readonly record: SnapshotRecord;
}

/** The types of a snapshot as they may be stored: of secrets, only the names. */
function storableTypes({ types, secretNames }: Snapshot): Snapshot["types"] {
  const storable = new Map(types);
  storable.delete(SDS);
  if (secretNames.length === 0) return storable;
  return storable.set(SDS, { version: "", resources: new Map(secretNames.map((name) => [name, NAME_ONLY])) });
}

function shortened(rejections: readonly Rejection[]): Rejection[] {
  return rejections.map(({ type, message }) => ({ type, message: message.slice(0, LONGEST_REJECTION) }));
}

function sameChain(one: TypeRecord | undefined, other: TypeRecord | undefined): boolean {
  return one?.parts.at(-1) === other?.parts.at(-1);
}

/** Turns snapshots into a manifest and parts. It does no I/O: parts wait in `unwritten` for whoever saves them. */
export class Archive {
  readonly manifest: Manifest;
  readonly unwritten = new Map<PartId, Part>();
  /** What the next snapshot is compared with. */
  private latest: Recorded | undefined;
  /** The greatest change since the newest revision. Overlays change things without making one. */
  private changeSinceRevision: number;
  private doubtParts: { readonly id: PartId; readonly put: Resources }[] = [];

  constructor(manifest: Manifest, latest: Recorded | undefined) {
    this.manifest = manifest;
    this.latest = latest;
    const newest = manifest.revisions.at(-1);
    const isNewest = Object.entries(latest?.record.types ?? {}).every(([name, type]) => {
      return CHURNING_TYPES.has(typeUrlOf(name)) || sameChain(type, newest?.types[name]);
    });
    this.changeSinceRevision = latest && newest && isNewest ? Change.none : Change.real;
  }

  /** Returns the number of the revision that now holds it. */
  *addSnapshot(snapshot: Snapshot): Sliced<number> {
    const record = yield* this.record(snapshot);
    this.manifest.snapshot = record;
    delete this.manifest.overlay;
    const { revision } = this.revisionFor(record, []);
    this.noteEndpoints(record);
    return revision;
  }

  *addOverlay(overlay: Snapshot, rejections: readonly Rejection[]): Sliced {
    const record = yield* this.record(overlay);
    const unresolved = overlay.rejections && shortened(overlay.rejections);
    this.manifest.overlay = {
      ...record,
      unconfirmed: this.recordDoubts(overlay),
      neverAcked: overlay.neverAcked,
      unresolved,
    };
    if (rejections.length > 0) this.revisionFor(record, rejections);
  }

  /** The same proxy, perhaps with a new address, which its earlier config must not seem to have been made for. */
  updateKey(key: SnapshotKey): void {
    const { manifest } = this;
    const address = manifest.key?.INSTANCE_IPS;
    manifest.key = key;
    if (address === key.INSTANCE_IPS) return;
    for (const record of [manifest.snapshot, manifest.overlay, ...manifest.revisions])
      if (record) record.address ??= address;
  }

  /** What was saved for another key stays in history, but can no longer be replayed or pinned. */
  changeKey(key: SnapshotKey): void {
    this.manifest.key = key;
    for (const record of this.manifest.revisions) record.foreign = true;
    delete this.manifest.pin;
    delete this.manifest.keptRevision;
    this.dropCurrent();
  }

  dropCurrent(): void {
    delete this.manifest.snapshot;
    delete this.manifest.overlay;
    this.latest = undefined;
    this.changeSinceRevision = Change.real;
  }

  /** Forgets whatever needs parts that are gone. Says whether that includes the snapshot or the overlay. */
  lose(lost: ReadonlySet<PartId>): boolean {
    const { manifest } = this;
    const needsLost = (record?: SnapshotRecord): boolean => [...partsOf([record])].some((id) => lost.has(id));
    for (const record of manifest.revisions) {
      if (record.laterEndpoints?.parts.some((id) => lost.has(id))) delete record.laterEndpoints;
    }
    if (needsLost(manifest.revisions.at(-1))) this.changeSinceRevision = Change.real;
    manifest.revisions = manifest.revisions.filter((record) => !needsLost(record));
    const losesCurrent = needsLost(manifest.snapshot) || needsLost(manifest.overlay);
    if (losesCurrent) this.dropCurrent();
    return losesCurrent;
  }

  /** Lets go of the parts that nothing names any longer. */
  collect(): void {
    const { manifest } = this;
    const named = partsOf([manifest.snapshot, manifest.overlay, ...manifest.revisions]);
    for (const id of Object.keys(manifest.partBytes)) {
      if (named.has(id)) continue;
      delete manifest.partBytes[id];
      this.unwritten.delete(id);
    }
  }

  private *record(snapshot: Snapshot): Sliced<SnapshotRecord> {
    const before = this.latest && storableTypes(this.latest.snapshot);
    const after = storableTypes(snapshot);
    const types: Record<string, TypeRecord> = {};
    for (const [typeUrl, { version, resources }] of after) {
      const parts = yield* this.partsFor(typeUrl, before?.get(typeUrl)?.resources ?? NONE, resources);
      types[shortTypeName(typeUrl)] = { version, parts };
    }
    for (const typeUrl of before?.keys() ?? []) {
      if (!after.has(typeUrl) && !CHURNING_TYPES.has(typeUrl)) this.changeSinceRevision = Change.real;
    }
    const { takenAtMs, controlPlane, files } = snapshot;
    const record = { takenAtMs, controlPlane, types, files };
    this.latest = { snapshot, record };
    return record;
  }

  /** Under a NACK that lasts, each overlay has the same doubts, and they are written once. */
  private recordDoubts({ unconfirmed }: Snapshot): OverlayRecord["unconfirmed"] {
    const earlier = this.doubtParts.filter(({ id }) => id in this.manifest.partBytes);
    this.doubtParts = [];
    const idOf = (put: Resources): PartId => {
      const part = { put, removed: [] };
      const id =
        [...earlier, ...this.doubtParts].find((each) => sameEntries(each.put, put))?.id ??
        this.addPart(part, sizeOf(part));
      this.doubtParts.push({ id, put });
      return id;
    };
    const records: Record<string, UnconfirmedRecord> = {};
    unconfirmed?.forEach(({ names, accepted, later }, typeUrl) => {
      records[shortTypeName(typeUrl)] = { names, layers: [accepted, ...later].map(idOf) };
    });
    return records;
  }

  private *partsFor(typeUrl: string, before: Resources, after: Resources): Sliced<readonly PartId[]> {
    const chain = this.latest?.record.types[shortTypeName(typeUrl)]?.parts ?? [];
    if (before === after) return chain;
    const whole: Part = { put: after, removed: [] };
    const changes = before.size === 0 ? whole : yield* changesBetween(before, after);
    if (isEmpty(changes)) return chain;
    if (!CHURNING_TYPES.has(typeUrl) && this.changeSinceRevision !== Change.real) {
      this.changeSinceRevision = looksLikeResend(before, changes) ? Change.likelyResend : Change.real;
    }
    const wholeBytes = sizeOf(whole);
    const changedBytes = changes === whole ? wholeBytes : sizeOf(changes);
    const isWorthChaining =
      chain.length < LONGEST_CHAIN &&
      changedBytes < wholeBytes / 2 &&
      bytesOf(this.manifest, chain) + changedBytes < wholeBytes * 2;
    return isWorthChaining ? [...chain, this.addPart(changes, changedBytes)] : [this.addPart(whole, wholeBytes)];
  }

  /** Ids are random, so that no manifest can mistake the file of another run or another agent for its own. */
  private addPart(part: Part, bytes: number): PartId {
    const id = randomUUID().slice(0, 8);
    if (id in this.manifest.partBytes) return this.addPart(part, bytes);
    this.manifest.partBytes[id] = bytes;
    this.unwritten.set(id, part);
    return id;
  }

  private revisionFor(record: SnapshotRecord, rejections: readonly Rejection[]): RevisionRecord {
    const newest = this.manifest.revisions.at(-1);
    const sameOutcome = newest && rejectedTypes(newest.rejections) === rejectedTypes(rejections);
    if (sameOutcome && this.changeSinceRevision === Change.none) return newest;
    const added: RevisionRecord = {
      revision: this.manifest.nextRevision++,
      ...record,
      rejections: shortened(rejections),
    };
    if (sameOutcome && this.changeSinceRevision === Change.likelyResend) added.likelyResend = true;
    this.manifest.revisions.push(added);
    this.changeSinceRevision = Change.none;
    return added;
  }

  /** The newest revision, and those that it only repeats, are still in force: these are their endpoints too. */
  private noteEndpoints({ types }: SnapshotRecord): void {
    for (const record of this.manifest.revisions.toReversed()) {
      if (isAccepted(record) && !sameChain(record.types.EDS, types.EDS)) record.laterEndpoints = types.EDS;
      if (!record.likelyResend) return;
    }
  }
}
