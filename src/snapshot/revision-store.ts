import type { SavedConfigStatus } from "../admin/agent-status.ts";
import type { Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { RecordEvent } from "../base/runtime.ts";
import type { StateConfig } from "../config/areas/state.ts";
import type { StateLocations } from "../state/locations.ts";
import { EDS, NDS, PCDS, WDS } from "../wire/type-urls.ts";
import type { Archive } from "./archive.ts";
import { assembleRevision, readingOnce } from "./assemble.ts";
import type { EventLog } from "./events.ts";
import { GuardBases } from "./guard-bases.ts";
import { isAccepted, type PartId, type RevisionRecord } from "./manifest.ts";
import type { Part } from "./part.ts";
import type { Restored } from "./restore.ts";
import { evict, historyBytes } from "./retention.ts";
import { type SavedSecrets, secretsOf, withSecrets } from "./saved-secrets.ts";
import { Saver } from "./saver.ts";
import type { Pin, Rejection, Snapshot, SnapshotKey } from "./snapshot.ts";
import type { StateDirectory } from "./state-directory.ts";
import type { GuardBase, HistoryOwner, NumberedSnapshot, RawHistory, SavedState, SnapshotStore } from "./store.ts";
import { expiry, keyMismatch, missingFile, missingSecret } from "./suitability.ts";

/** Of earlier revisions, while there is no disk to put them on. */
const MOST_BYTES_IN_MEMORY = 8 * 2 ** 20;
/** After a kill, saved config can seem this much older than it is. */
const CONFIRMATION_INTERVAL_MS = 30_000;
/** Not at once, or two agents that were given one directory would rewrite it without pause. */
const REPAIR_DELAY_MS = 2000;

interface Links {
  readonly locations: StateLocations;
  readonly savedSecrets: SavedSecrets;
  readonly events: EventLog;
  readonly clock: Clock;
  readonly log: Logger;
}

function differsOnlyInEndpoints(before: Snapshot | undefined, after: Snapshot): boolean {
  if (before?.types.size !== after.types.size) return false;
  return [...after.types].every(([typeUrl, { resources }]) => {
    return typeUrl === EDS || typeUrl === WDS || before.types.get(typeUrl)?.resources === resources;
  });
}

/** Holds the current config in memory, where Envoy's restarts find it, and has the archive and the saver follow it. */
export class RevisionStore implements SnapshotStore, HistoryOwner {
  private readonly config: StateConfig;
  private readonly links: Links;
  private readonly archive: Archive;
  private readonly directory: StateDirectory | undefined;
  private readonly saver: Saver | undefined;
  private readonly guardBases = new GuardBases();
  private snapshot: Snapshot | undefined;
  private overlay: Snapshot | undefined;
  private rejections: readonly Rejection[] = [];
  /** The newer of the two has endpoints that the archive has yet to see. */
  private hasUnarchivedEndpoints = false;
  /** Until then a control plane's word is not about what an earlier run left. */
  private hasSaved = false;
  private problem: string | undefined;
  private lastWarning: string | undefined;

  constructor(config: StateConfig, restored: Restored, links: Links) {
    this.config = config;
    this.links = links;
    this.archive = restored.archive;
    this.directory = restored.directory;
    this.snapshot = restored.snapshot;
    this.overlay = restored.overlay;
    this.problem = restored.problem;
    this.saver = restored.directory && this.createSaver(restored.directory);
    const accepted = this.pinnable(undefined);
    if (this.snapshot && accepted) this.guardBases.note(accepted.revision, this.snapshot);
  }

  async load(key: SnapshotKey): Promise<SavedState> {
    const { manifest } = this.archive;
    const mismatch = manifest.key && keyMismatch(manifest.key, key);
    const pin = mismatch ? undefined : await this.loadPin();
    const { overlay } = this;
    const snapshot = this.snapshot && withSecrets(this.snapshot, secretsOf([overlay]));
    const problem = (snapshot ?? overlay) ? (mismatch ?? this.flawOf([snapshot, overlay])) : this.problem;
    if (problem === undefined) return { snapshot, overlay, confirmedAtMs: manifest.confirmedAtMs, pin };
    const refusal = `the saved config is not used: ${problem}`;
    // Envoy asks again at each reconnect, when only the age in the sentence has changed.
    const gist = problem.split(" (")[0];
    if (gist !== this.lastWarning) this.links.log.warn(refusal);
    this.lastWarning = gist;
    return { confirmedAtMs: 0, pin, refusal };
  }

  async loadAgentResources(nodeId: string): Promise<Snapshot["types"]> {
    const { key } = this.archive.manifest;
    if (!key || !Object.values(key).includes(nodeId)) return new Map();
    const pinned = (await this.loadPin())?.snapshot;
    const source = pinned ?? (this.expiry() ? undefined : (this.overlay ?? this.snapshot));
    return new Map([...(source?.types ?? [])].filter(([typeUrl]) => typeUrl === NDS || typeUrl === PCDS));
  }

  saveSnapshot(snapshot: Snapshot): void {
    this.save(snapshot, !this.overlay && differsOnlyInEndpoints(this.snapshot, snapshot), () => {
      [this.snapshot, this.overlay, this.rejections] = [snapshot, undefined, []];
    });
  }

  saveOverlay(overlay: Snapshot, rejections: readonly Rejection[]): void {
    const sameVerdict = rejections.length === this.rejections.length;
    this.save(overlay, sameVerdict && differsOnlyInEndpoints(this.overlay, overlay), () => {
      [this.overlay, this.rejections] = [overlay, rejections];
    });
  }

  confirm(atMs: number): void {
    if (!this.hasSaved) return;
    this.archive.manifest.confirmedAtMs = atMs;
    this.saver?.scheduler.within(Math.min(CONFIRMATION_INTERVAL_MS, Math.max(this.config.maxAgeMs / 10, 500)));
  }

  setAside(reason: string): void {
    this.problem = `it was set aside (${reason})`;
    this.dropCurrent();
    this.archive.dropCurrent();
    this.tidy();
    void this.saver?.policyChanged();
  }

  async savePin(pin: Pin | undefined): Promise<void> {
    this.archive.manifest.pin = pin && { revision: pin.revision, sinceMs: pin.sinceMs, untilMs: pin.untilMs };
    await this.saver?.policyChanged();
  }

  async loadRevision(revision?: number): Promise<NumberedSnapshot | undefined> {
    this.archiveEndpoints();
    const { key } = this.archive.manifest;
    const record = this.pinnable(revision);
    if (!key || !record) return undefined;
    try {
      const readPart = readingOnce((id) => this.readPart(id));
      const snapshot = await assembleRevision(key, { ...record }, readPart);
      return { revision: record.revision, snapshot: withSecrets(snapshot, secretsOf([this.snapshot, this.overlay])) };
    } catch (error) {
      this.links.log.warn(`revision ${record.revision} cannot be read: ${describeError(error)}`);
      return undefined;
    }
  }

  guardBase(atMs: number): GuardBase | undefined {
    return this.guardBases.at(atMs);
  }

  keepRevision(revision: number): void {
    this.archive.manifest.keptRevision = revision;
    this.saver?.endpointsChanged();
  }

  filesInUse(): ReadonlySet<string> {
    const { snapshot, overlay, revisions } = this.archive.manifest;
    return new Set([snapshot, overlay, ...revisions].flatMap((record) => record?.files ?? []));
  }

  savedStatus(): SavedConfigStatus | null {
    return this.saver?.saved ?? null;
  }

  rawHistory(): RawHistory {
    return { manifest: this.archive.manifest, events: this.links.events.events };
  }

  partInMemory(id: PartId): Part | undefined {
    return this.archive.unwritten.get(id);
  }

  readonly recordEvent: RecordEvent = (kind, message) => {
    this.links.events.record(kind, message);
    // This is the last confirmation for a while, and a restart is now more likely to need it.
    if (kind === "outage-start") void this.saver?.scheduler.flush();
  };

  async flush(): Promise<void> {
    await this.saver?.scheduler.flush();
  }

  async stop(): Promise<void> {
    await Promise.all([this.saver?.scheduler.stop(), this.links.events.stop()]);
  }

  private createSaver(directory: StateDirectory): Saver {
    const { locations, savedSecrets, clock, log } = this.links;
    const links = {
      archive: this.archive,
      locations,
      prepare: () => this.archiveEndpoints(),
      saveSecrets: () => savedSecrets.save(secretsOf([this.snapshot, this.overlay])),
      makeRoom: () => this.tidy(historyBytes(this.archive.manifest) / 2),
      partsLost: (ids: ReadonlySet<PartId>) => this.repair(ids),
    };
    return new Saver(directory, links, clock, log);
  }

  private save(saved: Snapshot, isChurn: boolean, install: () => void): void {
    const { manifest } = this.archive;
    const isForeign = !manifest.key || keyMismatch(manifest.key, saved.key) !== undefined;
    // The outgoing revision gets its last endpoints first.
    if (!isChurn) this.archiveEndpoints();
    if (isForeign) {
      this.dropCurrent();
      this.archive.changeKey(saved.key);
    }
    install();
    manifest.confirmedAtMs = saved.takenAtMs;
    [this.hasSaved, this.problem, this.lastWarning] = [true, undefined, undefined];
    if (isChurn && !isForeign && this.saver) {
      this.hasUnarchivedEndpoints = true;
      this.saver.endpointsChanged();
    } else {
      this.archiveNewest();
      void this.saver?.policyChanged();
    }
  }

  private dropCurrent(): void {
    [this.snapshot, this.overlay, this.hasUnarchivedEndpoints] = [undefined, undefined, false];
  }

  private archiveEndpoints(): void {
    if (this.hasUnarchivedEndpoints) this.archiveNewest();
  }

  private archiveNewest(): void {
    this.hasUnarchivedEndpoints = false;
    if (this.overlay) this.archive.addOverlay(this.overlay, this.rejections);
    else if (this.snapshot) this.guardBases.note(this.archive.addSnapshot(this.snapshot), this.snapshot);
    this.tidy();
  }

  private tidy(bytes = this.config.historyBytes): void {
    const { manifest, unwritten } = this.archive;
    const revisions = this.config.historyRevisions;
    const { revisionInUse } = this.guardBases;
    if (manifest.pin && manifest.pin.untilMs <= this.links.clock.nowMs()) delete manifest.pin;
    evict(manifest, { revisions, bytes }, revisionInUse);
    evict(manifest, { revisions, bytes: MOST_BYTES_IN_MEMORY, counts: (id) => unwritten.has(id) }, revisionInUse);
    this.archive.collect();
    this.guardBases.retain((revision) => this.pinnable(revision) !== undefined);
  }

  /** Writes again from memory what someone has deleted from the state directory. */
  private repair(lost: ReadonlySet<PartId>): void {
    this.links.log.warn(
      `${lost.size} of the files in ${this.directory?.path} are gone, and so are the revisions that needed them. ` +
        "If another agent uses that directory, give each its own HOLDFAST_STATE_DIR.",
    );
    if (this.archive.lose(lost) && this.overlay && this.snapshot) this.archive.addSnapshot(this.snapshot);
    this.archiveNewest();
    this.saver?.scheduler.within(REPAIR_DELAY_MS);
  }

  private pinnable(revision: number | undefined): RevisionRecord | undefined {
    return this.archive.manifest.revisions.findLast((record) => {
      return record.revision === (revision ?? record.revision) && isAccepted(record) && !record.foreign;
    });
  }

  private async readPart(id: PartId): Promise<Part> {
    const part = this.partInMemory(id) ?? (await this.directory?.readPart(id));
    if (!part) throw new Error("it has just left history");
    return part;
  }

  /** A pin is offered without its secrets too: those stay live under a pin, and dropping it would undo the rollback. */
  private async loadPin(): Promise<SavedState["pin"]> {
    const { pin } = this.archive.manifest;
    if (!pin || pin.untilMs <= this.links.clock.nowMs()) return undefined;
    const snapshot = (await this.loadRevision(pin.revision))?.snapshot;
    const problem = snapshot ? missingFile(snapshot) : "that revision cannot be read";
    if (snapshot && !problem) return { ...pin, snapshot };
    this.links.log.warn(`the pin on revision ${pin.revision} is dropped: ${problem}`);
    void this.savePin(undefined);
    return undefined;
  }

  private expiry(): string | undefined {
    return expiry(this.links.clock.nowMs() - this.archive.manifest.confirmedAtMs, this.config.maxAgeMs);
  }

  private flawOf(snapshots: readonly (Snapshot | undefined)[]): string | undefined {
    const savesKeys = this.links.locations.keyDirectory !== undefined;
    const flaws = snapshots.flatMap((snapshot) => [missingSecret(snapshot, savesKeys), missingFile(snapshot)]);
    return this.expiry() ?? flaws.find((flaw) => flaw !== undefined);
  }
}
