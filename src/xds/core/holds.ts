import type { Pin, Snapshot } from "../../snapshot/snapshot.ts";
import { CDS, EDS, LDS, NDS } from "../../wire/type-urls.ts";
import { QUIET_MS } from "./checkpointer.ts";
import type { Trip } from "./guard.ts";
import { HeldConfig } from "./held-config.ts";
import { pick, type Receipt, type Resources, type Response } from "./messages.ts";
import type { Parts } from "./parts.ts";
import { CONFIG_TYPES } from "./resource-types.ts";
import { Switchover } from "./switchover.ts";
import type { Upstream } from "./upstream.ts";

/** The longest that the end of a hold waits for pushes to pause. */
const RELEASE_WAIT_MS = 5000;

export interface Hold extends Pin {
  readonly kind: "pin" | "guard";
  /** What the control plane is told, and so what `/debug/syncz` shows. */
  readonly message: string;
}

/** Keeps the client on an earlier config, for a pin or for the guard ("Holds" in docs/ads-proxy.md). */
export class Holds {
  current: Hold | undefined;
  /** When the hold was told to end. It lasts until the client has been moved to the offer. */
  releasedAtMs: number | undefined;
  /** Absent while the guard's base is being loaded. */
  private config: HeldConfig | undefined;
  private switchover: Switchover | undefined;
  private clustersBefore: Resources = new Map();
  private readonly parts: Parts;

  constructor(parts: Parts) {
    this.parts = parts;
  }

  /** The hold, unless it is ending. */
  get standing(): Hold | undefined {
    return this.releasedAtMs === undefined ? this.current : undefined;
  }

  get isSwitching(): boolean {
    return this.current !== undefined && (this.releasedAtMs !== undefined || !this.switchover?.isDone);
  }

  /** The hold is ending, and the client is being given the offer. */
  get followsOffer(): boolean {
    return this.config?.followsOffer ?? false;
  }

  pin(pin: Pin, snapshot: Snapshot): void {
    const { offer, saved } = this.parts;
    const until = new Date(pin.untilMs).toISOString();
    const message = `holdfast: pinned to revision ${pin.revision} until ${until}. Run "holdfast unpin" to follow pushes again.`;
    const clusters = (offer.find(CDS)?.view() ?? saved.latest(CDS))?.resources;
    const { revision, sinceMs, untilMs } = pin;
    this.begin({ kind: "pin", revision, sinceMs, untilMs, message }, clusters);
    this.provide(snapshot);
  }

  /** `clusters` are those that the client had before the push that tripped the guard. */
  guard({ base: { revision }, message: reason }: Trip, clusters: Resources | undefined): void {
    const { step, options } = this.parts;
    const message = `holdfast: held by the deletion guard, as ${reason}. Run "holdfast approve" to apply that.`;
    this.begin(
      { kind: "guard", revision, sinceMs: step.wallMs, untilMs: step.wallMs + options.guard.holdMs, message },
      clusters,
    );
    step.emit({ kind: "loadBase", revision });
  }

  baseLoaded(snapshot: Snapshot | undefined): void {
    if (this.standing?.kind !== "guard" || this.config) return;
    if (snapshot) this.provide(snapshot);
    else this.release(`revision ${this.standing.revision} cannot be read`);
  }

  release(reason: string): void {
    if (!this.standing) return;
    const { step } = this.parts;
    const { kind, revision } = this.standing;
    step.log(
      "info",
      `the ${kind === "pin" ? "pin" : "hold"} on revision ${revision} ended: ${reason}`,
      kind === "pin" ? "unpin" : "hold-end",
    );
    this.releasedAtMs = step.nowMs;
  }

  hasExpired(): boolean {
    const { step } = this.parts;
    return this.standing !== undefined && step.due(step.nowMs + this.standing.untilMs - step.wallMs);
  }

  get hasReplacedListeners(): boolean {
    return this.switchover?.hasSent(LDS) ?? false;
  }

  /** A new stream may have missed any part of a switch. */
  clientConnected(): void {
    if (this.config) this.switchover = new Switchover(this.parts, this.config, this.config.clusters);
  }

  typeOpened(typeUrl: string): void {
    this.switchover?.opened(typeUrl);
  }

  /** Takes a live response that is already in the offer. Says whether it kept any of it from the client. */
  withholds(stream: Upstream, response: Response, receipt: Receipt): boolean {
    const { typeUrl, resources, removed } = response;
    if (!this.current) return false;
    if (typeUrl === EDS) {
      const passing = pick(resources.keys(), (name) => (this.letsThrough(name) ? resources.get(name) : undefined));
      if (passing.size === resources.size && removed.every((name) => this.letsThrough(name))) return false;
      const part = { ...response, bytes: undefined, resources: passing, removed: [] };
      if (passing.size > 0) this.parts.client.send(part, { origin: "hold" });
    } else if (!CONFIG_TYPES.includes(typeUrl) && typeUrl !== NDS) {
      return false;
    }
    if (typeUrl === CDS) this.restoreDrainedOrphans();
    // An ACK would be false, and silence would show only as STALE.
    stream.judge(typeUrl, receipt, this.current.message);
    return true;
  }

  /** Call while a client is connected. */
  advance(): void {
    if (!this.config) return;
    this.parts.sender.sendAwaited(this.config);
    this.switchover?.advance();
  }

  /**
   * A resync alone would remove the held clusters before their routes change, so a client that is serving is first
   * moved to the offer the way it was moved off it. Says whether the hold is now over.
   */
  advanceRelease(configArrivedMs: number): boolean {
    const { step, client, link, offer } = this.parts;
    const { config, releasedAtMs } = this;
    if (releasedAtMs === undefined) return false;
    const hasOffer = link.live && client.boot.booted && [CDS, LDS].every((typeUrl) => offer.find(typeUrl)?.answered);
    if (config && hasOffer && !config.followsOffer) {
      if (this.switchover?.isDone && step.due(Math.min(configArrivedMs + QUIET_MS, releasedAtMs + RELEASE_WAIT_MS))) {
        this.switchover = new Switchover(this.parts, config, config.clusters);
        config.followsOffer = true;
        this.switchover.advance();
      }
      return false;
    }
    if (config && hasOffer && !this.switchover?.isDone) return false;
    this.current = this.releasedAtMs = this.config = this.switchover = undefined;
    return true;
  }

  private begin(hold: Hold, offeredClusters: Resources | undefined): void {
    this.clustersBefore =
      this.config?.clusters ?? (this.current ? this.clustersBefore : (offeredClusters ?? new Map()));
    this.current = hold;
    this.releasedAtMs = this.config = this.switchover = undefined;
  }

  private provide(snapshot: Snapshot): void {
    const { step, options } = this.parts;
    this.config = new HeldConfig(this.parts, snapshot);
    this.switchover = new Switchover(this.parts, this.config, this.clustersBefore);
    this.clustersBefore = new Map();
    const nameTable = options.agentTypes.includes(NDS) ? snapshot.types.get(NDS)?.resources.get("") : undefined;
    if (nameTable) step.emit({ kind: "restoreNameTable", body: nameTable.body });
  }

  /** Until this stream has sent its clusters, any name may be an orphan. */
  private letsThrough(name: string): boolean {
    return this.config !== undefined && Boolean(this.parts.offer.find(CDS)?.answered) && !this.config.orphans.has(name);
  }

  /** A deleted Service's endpoints are often emptied a moment before its cluster goes. */
  private restoreDrainedOrphans(): void {
    const { config } = this;
    const subscribed = this.parts.client.subscriptions.get(EDS)?.names;
    const drained = new Set([...(config?.findOrphans() ?? [])].filter((name) => subscribed?.has(name)));
    if (config && drained.size > 0) this.parts.sender.sendNamed(config, EDS, drained);
  }
}
