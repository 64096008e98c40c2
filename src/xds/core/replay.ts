import { formatDuration } from "../../base/duration.ts";
import { CDS, LDS, shortTypeName } from "../../wire/type-urls.ts";
import type { Entry } from "./ledger.ts";
import type { Parts } from "./parts.ts";
import { BOOT_TYPES, CACHED_TYPES } from "./resource-types.ts";

/** How long a client waits for the control plane when the snapshot could answer it. */
export const PATIENCE_MS = 3000;
/** How long a cold Envoy waits for one response of a live stream. */
export const STALL_MS = 10_000;
/** The longest that a replay keeps the agent from dialling. */
const REPLAY_MS = 10_000;
/** An answer often leads to another request, which the snapshot can answer only while no stream is open. */
const FOLLOW_UP_MS = 250;

export type ReplayReason = "outage" | "rejection" | "overlay";

const REASONS: Readonly<Record<ReplayReason, string>> = {
  outage: "the control plane is not answering",
  rejection: "the live config was rejected at start",
  overlay: "it was saved during a rejection or an unfinished push; live config follows",
};

/** Gives saved config to a client that the control plane cannot serve. */
export class Replay {
  /** From the start of a replay until the client has booted and judged all of it. */
  unfinished = false;
  /** The replay answered a live NACK, so the client has older policy until the next stream has caught it up. */
  awaitsLiveConfig = false;
  /** The client has had the snapshot, and nothing live since. */
  private isCurrent = false;
  private startedAtMs = -Infinity;
  private answeredAtMs = -Infinity;
  private readonly parts: Parts;

  constructor(parts: Parts) {
    this.parts = parts;
  }

  /** "No rollback": only a cold client is given the whole snapshot. */
  get isPossible(): boolean {
    return this.isUsable && !this.parts.client.boot.booted;
  }

  private get isUsable(): boolean {
    return this.parts.saved.newest !== undefined && !this.parts.link.outage.denied;
  }

  clientConnected(): void {
    this.isCurrent = this.unfinished = this.awaitsLiveConfig = false;
  }

  liveResponseSent(): void {
    this.isCurrent = false;
  }

  start(reason: ReplayReason): void {
    const { step, client, saved, sender } = this.parts;
    this.isCurrent = this.unfinished = client.boot.replayed = true;
    this.awaitsLiveConfig = reason === "rejection";
    this.startedAtMs = this.answeredAtMs = step.nowMs;
    const age = formatDuration(Math.max(0, step.wallMs - saved.confirmedAtMs));
    step.log("warn", `serving saved config, last confirmed ${age} ago, because ${REASONS[reason]}`, "replay");
    step.count("replays", reason);
    const clusters = client.subscriptions.get(CDS);
    const hasHadClusters = clusters?.wildcard && !clusters.awaitsWildcard;
    sender.sendAll(saved.overlay && hasHadClusters ? saved.withoutClustersThatCannotWarm() : saved, CACHED_TYPES);
  }

  /** Whether a dial that has not been answered should give way to the snapshot. */
  hasLostPatience(): boolean {
    const { step, link, saved, sender } = this.parts;
    if (!this.isUsable || !((this.isPossible && !this.isCurrent) || sender.canAnswer(saved))) return false;
    return step.due(Math.max(link.roundStartedMs, this.answeredAtMs) + PATIENCE_MS);
  }

  /** Whether a live stream has left a cold Envoy waiting too long. */
  hasStalled(liveSinceMs: number): boolean {
    const { step, client, options } = this.parts;
    if (!this.isPossible || options.proxyless) return false;
    return BOOT_TYPES.some((typeUrl) => {
      const subscription = client.subscriptions.get(typeUrl);
      return subscription?.isWaiting && step.due(Math.max(subscription.waitingSinceMs, liveSinceMs) + STALL_MS);
    });
  }

  /** Call only while no upstream stream is open ("One source"). Says whether it started a replay. */
  serve(): boolean {
    const { step, link, saved, sender } = this.parts;
    if (!this.isUsable) return false;
    const starts = this.isPossible && !this.isCurrent;
    if (starts) this.start("outage");
    if (!sender.sendAwaited(saved) && !starts) return false;
    this.answeredAtMs = step.nowMs;
    if (link.hasFailed) link.postpone(FOLLOW_UP_MS);
    return starts;
  }

  /** A stream that opened now would cut the replay short. */
  holdsBackDial(): boolean {
    return this.unfinished && this.isCurrent && this.isUsable && !this.parts.step.due(this.startedAtMs + REPLAY_MS);
  }

  review(): void {
    const { client, link } = this.parts;
    if (client.boot.booted && !client.ledger.awaitsLocal(CACHED_TYPES)) this.unfinished = false;
    if ([CDS, LDS].every((typeUrl) => link.stream?.judgedTypes.has(typeUrl))) this.awaitsLiveConfig = false;
  }

  /** A snapshot that a cold Envoy rejects is of no use. One verdict on several responses does not say which it was. */
  rejected(typeUrl: string, entries: readonly Entry[], message: string): void {
    const { step, saved, options } = this.parts;
    if (!this.unfinished || options.proxyless || !saved.snapshot) return;
    if (entries.some(({ origin }) => origin !== "snapshot")) return;
    const refusal = `Envoy rejected the ${shortTypeName(typeUrl)} of the saved config: ${message}`;
    saved.replace({ confirmedAtMs: saved.confirmedAtMs, refusal });
    step.emit({ kind: "setAside", reason: refusal });
  }
}
