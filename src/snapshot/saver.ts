import type { SavedConfigStatus } from "../admin/agent-status.ts";
import type { Clock } from "../base/clock.ts";
import { describeError, errorCode } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { ensureWritableDirectory } from "../state/directories.ts";
import type { StateLocations } from "../state/locations.ts";
import { WriteScheduler } from "../state/write-scheduler.ts";
import { type Archive, LONGEST_CHAIN } from "./archive.ts";
import { isAccepted, type Manifest, type PartId } from "./manifest.ts";
import { SAVED_CONFIG } from "./restore.ts";
import { bytesOf } from "./retention.ts";
import type { StateDirectory } from "./state-directory.ts";

/** What endpoint churn may cost the disk beside the changed endpoints themselves. */
const CHURN_BYTES_PER_MS = 25;
const LEAST_CHURN_INTERVAL_MS = 1000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15_000;

export interface SaverLinks {
  readonly archive: Archive;
  readonly locations: StateLocations;
  /** Brings the archive up to date, just before it is written. */
  readonly prepare: () => void;
  /** Says whether they are on disk, as far as they may be. */
  readonly saveSecrets: () => Promise<boolean>;
  readonly makeRoom: () => void;
  /** Someone else has deleted these files. */
  readonly partsLost: (ids: ReadonlySet<PartId>) => void;
}

function describeSaved({ snapshot, overlay, revisions }: Manifest): SavedConfigStatus | null {
  const newest = overlay ?? snapshot;
  if (!newest) return null;
  const revision = revisions.findLast((record) => isAccepted(record) && !record.foreign)?.revision ?? 0;
  return { revision, takenAt: new Date(newest.takenAtMs).toISOString(), overlay: overlay !== undefined };
}

/** Keeps the state directory in step with the archive: parts first, then the manifest that names them, then a sweep. */
export class Saver {
  readonly scheduler: WriteScheduler;
  /** What a restart would find. */
  saved: SavedConfigStatus | null;
  private readonly directory: StateDirectory;
  private readonly links: SaverLinks;
  private readonly clock: Clock;
  private readonly log: Logger;
  /** The manifest on disk may allow what Envoy no longer does. */
  private isOutdated = false;
  private failuresInARow = 0;
  private nextChurnAtMs = -Infinity;

  constructor(directory: StateDirectory, links: SaverLinks, clock: Clock, log: Logger) {
    this.directory = directory;
    this.links = links;
    this.clock = clock;
    this.log = log;
    this.saved = describeSaved(links.archive.manifest);
    this.scheduler = new WriteScheduler(clock, () => this.write());
  }

  /** Saves at once. If that fails, what is on disk is withdrawn. */
  policyChanged(): Promise<void> {
    this.isOutdated = true;
    return this.scheduler.now();
  }

  /** Saves when the budget for churn allows. If that fails, the earlier endpoints stay on disk. */
  endpointsChanged(): void {
    this.scheduler.within(this.nextChurnAtMs - this.clock.monotonicMs());
  }

  private async write(): Promise<void> {
    const wasOutdated = this.isOutdated;
    this.isOutdated = false;
    try {
      const named = await this.commit();
      this.failuresInARow = 0;
      this.links.locations.writeSucceeded(SAVED_CONFIG);
      const missing = await this.directory.sweep(named);
      if (missing.size > 0) this.links.partsLost(missing);
    } catch (error) {
      this.isOutdated ||= wasOutdated;
      await this.recover(error);
    }
  }

  /** Gives the parts that the new manifest names. */
  private async commit(): Promise<PartId[]> {
    const { archive } = this.links;
    this.links.prepare();
    // The archive moves on while we write, so take all that is needed of it now.
    const manifest = Buffer.from(JSON.stringify(archive.manifest));
    const named = Object.keys(archive.manifest.partBytes);
    const parts = [...archive.unwritten];
    const saved = describeSaved(archive.manifest);
    this.nextChurnAtMs = this.clock.monotonicMs() + this.churnIntervalMs(manifest.length);

    if (!(await this.links.saveSecrets())) this.scheduler.within(LONGEST_RETRY_MS);
    for (const [id, part] of parts) await this.directory.writePart(id, part);
    await this.directory.writeManifest(manifest);
    for (const [id] of parts) archive.unwritten.delete(id);
    this.saved = saved;
    return named;
  }

  /** Each write costs a manifest, and its share of writing the endpoints whole when their chain is full. */
  private churnIntervalMs(manifestBytes: number): number {
    const { manifest } = this.links.archive;
    const types = (manifest.overlay ?? manifest.snapshot)?.types;
    const wholeSets = [types?.EDS, types?.WDS].flatMap((type) => type?.parts.slice(0, 1) ?? []);
    const bytes = manifestBytes + bytesOf(manifest, wholeSets) / LONGEST_CHAIN;
    return Math.max(LEAST_CHURN_INTERVAL_MS, bytes / CHURN_BYTES_PER_MS);
  }

  private async recover(error: unknown): Promise<void> {
    if (this.isOutdated) await this.withdraw();
    this.links.locations.writeFailed(SAVED_CONFIG, error);
    const retryMs = Math.min(FIRST_RETRY_MS * 2 ** this.failuresInARow++, LONGEST_RETRY_MS);
    this.nextChurnAtMs = this.clock.monotonicMs() + retryMs;
    this.scheduler.within(retryMs);
    try {
      ensureWritableDirectory(this.directory.path);
      await this.freeSpace(["ENOSPC", "EDQUOT"].includes(errorCode(error) ?? ""));
    } catch (cause) {
      this.log.debug(`cannot tidy ${this.directory.path}: ${describeError(cause)}`);
    }
  }

  private async withdraw(): Promise<void> {
    try {
      await this.directory.withdraw();
      this.saved = null;
    } catch (error) {
      if (this.failuresInARow > 0) return;
      this.log.error(
        `cannot withdraw the outdated config: ${describeError(error)}. ` +
          `Delete ${this.directory.manifestPath}, or a restart during an outage may bring back an earlier policy.`,
      );
    }
  }

  /** Removes what the failed write left. Once in a run of failures history gives way too, in case it fills the volume. */
  private async freeSpace(isFull: boolean): Promise<void> {
    const { archive } = this.links;
    if (isFull && this.failuresInARow === 1 && this.isOutdated) this.links.makeRoom();
    const written = Object.keys(archive.manifest.partBytes).filter((id) => !archive.unwritten.has(id));
    const standing = await this.directory.readManifest();
    const stillNamed = standing.outcome === "read" && !standing.withdrawn ? Object.keys(standing.value.partBytes) : [];
    await this.directory.sweep([...written, ...stillNamed]);
  }
}
