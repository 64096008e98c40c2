import type { Rejection } from "../../snapshot/snapshot.ts";
import { shortTypeName } from "../../wire/type-urls.ts";
import type { Entry } from "./ledger.ts";
import { AGENT_TYPES } from "./resource-types.ts";
import type { Step } from "./step.ts";

/** Lets the rest of the push through first. */
const RESYNC_DELAY_MS = 500;
const FIRST_RESYNC_GAP_MS = 30_000;
const LONGEST_RESYNC_GAP_MS = 600_000;
const OVERDUE_VERDICT_MS = 10_000;
/** When no NACK is known of. A starved Envoy in a large mesh must not be sent everything again for being slow. */
const LONG_OVERDUE_VERDICT_MS = 60_000;
/** An error's text may differ each time, so the text alone does not bound the log. */
const LOG_GAP_MS = 5000;

/**
 * Standing NACKs. A later ACK says nothing of what was rejected earlier, since istiod does not send that again, so
 * only a verdict on the whole set clears one ("Resync clears" in docs/ads-proxy.md).
 */
export class Rejections {
  /** For status. These outlive a stream, as the client goes on without what it rejected. */
  private readonly standing = new Map<string, string>();
  private readonly onThisStream = new Set<string>();
  /** The types whose latest live verdict was a NACK. */
  private readonly justRejected = new Set<string>();
  private readonly loggedAtMs = new Map<string, number>();
  private resyncAtMs = Infinity;
  private nextResyncAllowedMs = -Infinity;
  private gapMs = FIRST_RESYNC_GAP_MS;
  private readonly step: Step;

  constructor(step: Step) {
    this.step = step;
  }

  get freezeSnapshot(): boolean {
    return this.onThisStream.size > 0;
  }

  list(): Rejection[] {
    return [...this.standing].map(([type, message]) => ({ type, message }));
  }

  stands(typeUrl: string): boolean {
    return this.standing.has(typeUrl);
  }

  /** For history, which must not blame a later push, perhaps the fix, for an earlier NACK. */
  ofLatestResponses(): Rejection[] {
    return this.list().filter(({ type }) => this.onThisStream.has(type) && this.justRejected.has(type));
  }

  /** A NACK of this type stands, though a later response was accepted. */
  isInDoubt(typeUrl: string): boolean {
    return this.onThisStream.has(typeUrl) && !this.justRejected.has(typeUrl);
  }

  beginStream(): void {
    this.onThisStream.clear();
    this.resyncAtMs = Infinity;
  }

  /** `live` unless it was a replayed overlay that was rejected. */
  rejected(typeUrl: string, message: string, live: boolean): void {
    const isNews = this.standing.get(typeUrl) !== message;
    this.standing.set(typeUrl, message);
    // The agent keeps its last good name table by itself.
    if (live && !AGENT_TYPES.includes(typeUrl)) this.onThisStream.add(typeUrl);
    if (live) this.justRejected.add(typeUrl);
    this.step.count("nacks", shortTypeName(typeUrl));
    if (!isNews || this.step.nowMs < (this.loggedAtMs.get(typeUrl) ?? -Infinity) + LOG_GAP_MS) return;
    this.loggedAtMs.set(typeUrl, this.step.nowMs);
    this.step.log("warn", `${shortTypeName(typeUrl)} was rejected: ${message}`);
  }

  /** `complete` if the response listed every resource of its type. */
  accepted(typeUrl: string, complete: boolean): void {
    this.justRejected.delete(typeUrl);
    if (complete) this.onThisStream.delete(typeUrl);
    if (this.onThisStream.has(typeUrl)) return this.doubt(typeUrl);
    if (!this.standing.delete(typeUrl)) return;
    this.loggedAtMs.delete(typeUrl);
    this.step.log("info", `${shortTypeName(typeUrl)} is accepted again`);
  }

  /** Something has happened that may have ended a NACK of this type. */
  doubt(typeUrl: string): void {
    if (this.onThisStream.has(typeUrl)) this.planResync();
  }

  /**
   * A cluster that changed in a rejected response is applied only with the fix, whose push need not repeat its
   * endpoints. It then warms for ever, and Envoy withholds the very verdict that would prompt a resync. If several
   * responses await one, the NACK itself may have been withheld, and this says whether that is to be feared.
   */
  reviewUnjudged(typeUrl: string, [oldest, second]: readonly Entry[]): boolean {
    const isOverdue = (entry: Entry | undefined, limitMs: number): boolean =>
      entry !== undefined && this.step.due(entry.sentAtMs + limitMs);
    if (this.onThisStream.has(typeUrl) && isOverdue(oldest, OVERDUE_VERDICT_MS)) this.planResync();
    const mayHideNack = isOverdue(second, LONG_OVERDUE_VERDICT_MS);
    if (mayHideNack) this.planResync();
    return mayHideNack;
  }

  /** A whole config has been accepted. What still stands is of a type that the client no longer asks for. */
  allAccepted(): void {
    for (const typeUrl of this.standing.keys()) if (!AGENT_TYPES.includes(typeUrl)) this.standing.delete(typeUrl);
    this.gapMs = FIRST_RESYNC_GAP_MS;
    this.nextResyncAllowedMs = Math.min(this.nextResyncAllowedMs, this.step.nowMs + FIRST_RESYNC_GAP_MS);
  }

  takeDueResync(mayHideNack: boolean): boolean {
    if (!(this.freezeSnapshot || mayHideNack) || !this.step.due(this.resyncAtMs)) return false;
    this.resyncAtMs = Infinity;
    this.nextResyncAllowedMs = this.step.nowMs + this.gapMs;
    this.gapMs = Math.min(LONGEST_RESYNC_GAP_MS, this.gapMs * 2);
    return true;
  }

  private planResync(): void {
    this.resyncAtMs = Math.min(this.resyncAtMs, Math.max(this.step.nowMs + RESYNC_DELAY_MS, this.nextResyncAllowedMs));
  }
}
