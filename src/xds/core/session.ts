import type { XdsStatus } from "../../admin/agent-status.ts";
import { formatDuration } from "../../base/duration.ts";
import type { Pin, Snapshot } from "../../snapshot/snapshot.ts";
import type { SavedState } from "../../snapshot/store.ts";
import type { Failure } from "../../wire/failure.ts";
import { CDS, LDS, WDS } from "../../wire/type-urls.ts";
import { Checkpointer } from "./checkpointer.ts";
import type { Effect, Event, UpstreamEvent } from "./events.ts";
import { Guard } from "./guard.ts";
import { Holds } from "./holds.ts";
import type { Request } from "./messages.ts";
import { createParts, type Parts } from "./parts.ts";
import { Relay, type Policies } from "./relay.ts";
import { PATIENCE_MS, Replay, STALL_MS } from "./replay.ts";
import { BOOT_TYPES } from "./resource-types.ts";
import { Provenance, statusOf } from "./status.ts";
import type { SessionOptions, Time } from "./step.ts";
import type { Health, Upstream } from "./upstream.ts";

/** While we do not read, istiod is blocked in one of the few push slots that all its proxies share. */
const CONGESTION_MS = 60_000;

export interface Output {
  readonly effects: readonly Effect[];
  /** When to send a `tick`, if nothing else has happened by then. */
  readonly wakeAtMs: number;
}

/** The ADS proxy for one client, with no I/O: events and time in, effects out. docs/ads-proxy.md has its rules. */
export class Session {
  private state: "idle" | "loading" | "serving" = "idle";
  private node: Uint8Array = new Uint8Array();
  private health: Health | undefined;
  private congestedSinceMs = Infinity;
  private readonly parts: Parts;
  private readonly policies: Policies;
  private readonly relay: Relay;
  private readonly provenance = new Provenance();

  constructor(options: SessionOptions) {
    const parts = (this.parts = createParts(options));
    this.policies = {
      checkpointer: new Checkpointer(parts),
      replay: new Replay(parts),
      guard: new Guard(parts),
      holds: new Holds(parts),
    };
    this.relay = new Relay(parts, this.policies);
  }

  /** Whether the client is being moved onto a hold or off one. */
  get isSwitching(): boolean {
    return this.state !== "idle" && this.policies.holds.isSwitching;
  }

  handle(event: Event, time: Time): Output {
    const { step } = this.parts;
    step.begin(time);
    if ("streamId" in event) this.onUpstream(event);
    else this.onEvent(event);
    // One move may make the next one due. The pass that makes none has asked about every deadline that is left.
    for (let effects = -1; effects < step.effects.length;) {
      effects = step.effects.length;
      step.wakeAtMs = Infinity;
      this.advance();
    }
    return { effects: step.effects, wakeAtMs: step.wakeAtMs };
  }

  status(time: Time): XdsStatus {
    return statusOf(this.parts, this.policies, this.provenance, time);
  }

  private onEvent(event: Exclude<Event, UpstreamEvent>): void {
    const { step, client, link } = this.parts;
    const { holds, guard } = this.policies;
    switch (event.kind) {
      case "connected":
        return this.connect(event.request, event.node);
      case "request":
        return this.onRequest(event.request);
      case "disconnected":
        return this.disconnect();
      case "congestion":
        this.congestedSinceMs = event.congested ? step.nowMs : Infinity;
        return;
      case "envoyStarted":
        this.disconnect();
        this.provenance.reset();
        return client.restart();
      case "loaded":
        return this.onLoaded(event.state);
      case "savedChanged":
        return this.parts.saved.replace(event.state);
      case "baseLoaded":
        return holds.baseLoaded(event.snapshot);
      case "health":
        this.health = { failure: event.failure };
        return link.stream?.reportHealth(this.health);
      case "wasmRecovered":
        return this.resync("wasm", "a Wasm module can be fetched again");
      case "pin":
        this.pin(event.pin, event.snapshot);
        // The control plane learns of a pin from a NACK, and a NACK needs a response.
        return this.resync("pin", "a revision was pinned");
      case "unpin":
        if (holds.standing?.kind === "pin") holds.release("an operator removed it");
        return;
      case "approve":
        guard.trip = undefined;
        guard.acceptLoss();
        if (holds.standing?.kind === "guard") holds.release("an operator approved the deletion");
        return;
      case "tick":
        return;
    }
  }

  private onUpstream(event: UpstreamEvent): void {
    const { link, rejections } = this.parts;
    const { stream } = link;
    if (stream?.id !== event.streamId) return;
    switch (event.kind) {
      case "opened":
        rejections.beginStream();
        this.policies.checkpointer.beginStream(stream);
        return stream.open(this.health);
      case "response":
        if (!link.live) link.becomeLive(stream);
        return this.relay.response(stream, event.response);
      case "prepared":
        return this.relay.prepared(stream, event.response, event.error);
      case "roundTripEnded":
        return this.policies.checkpointer.roundTripEnded(event.returned);
      case "failed":
        return this.fail(event.failure);
    }
  }

  private connect(request: Request, node: Uint8Array): void {
    const { step, client } = this.parts;
    this.disconnect();
    this.state = "loading";
    this.node = node;
    client.connect(request);
    this.policies.replay.clientConnected();
    this.policies.holds.clientConnected();
    step.emit({ kind: "load" });
    this.onRequest(request);
  }

  private disconnect(): void {
    if (this.state === "idle") return;
    this.hangUp("the client's stream ended");
    this.parts.client.disconnect();
    this.congestedSinceMs = Infinity;
    this.state = "idle";
  }

  private onLoaded(state: SavedState): void {
    const { client, saved } = this.parts;
    const { replay, holds, guard } = this.policies;
    if (this.state !== "loading") return;
    saved.replace(state);
    this.state = "serving";
    guard.startFrom(saved.snapshot);
    if (this.provenance.connected(client.boot.booted, saved, this.parts.step)) this.assumeHeld();
    if (state.pin && !holds.current) this.pin(state.pin, state.pin.snapshot);
    // A live NACK would start Envoy's workers, and a replay after it would serve the snapshot's policy for a moment.
    if (saved.snapshot && saved.overlay && replay.isPossible && !holds.current) this.startReplay("overlay");
  }

  /** An Envoy that outlived the last agent may hold clusters and listeners that it does not list. */
  private assumeHeld(): void {
    const { client, saved } = this.parts;
    if (client.variant !== "delta") return;
    for (const typeUrl of [CDS, LDS, WDS]) {
      const held = client.holdings.of(typeUrl);
      for (const name of saved.latest(typeUrl)?.resources.keys() ?? []) if (!held.has(name)) held.set(name, "");
    }
  }

  private onRequest(request: Request): void {
    if (this.state === "idle") return;
    const { client, saved } = this.parts;
    const { replay, holds } = this.policies;
    const received = client.receive(request);
    const verdict = this.relay.request(received);
    if (received.change.opening && this.state === "serving") holds.typeOpened(request.typeUrl);
    const rejectsBoot = verdict?.outcome.kind === "nack" && BOOT_TYPES.includes(request.typeUrl);
    if (rejectsBoot && saved.snapshot && replay.isPossible && !holds.current) {
      this.hangUp("the live config was rejected at start");
      this.startReplay("rejection");
    }
    client.boot.review(client.subscriptions);
  }

  private pin(pin: Pin, snapshot: Snapshot): void {
    this.leaveLiveConfig();
    this.policies.holds.pin(pin, snapshot);
  }

  private startReplay(reason: "overlay" | "rejection"): void {
    this.policies.replay.start(reason);
    this.noteReplay();
  }

  private noteReplay(): void {
    this.policies.checkpointer.forgetPolicy();
    this.provenance.replayed(this.parts.saved);
  }

  private resync(label: string, reason: string): void {
    if (!this.parts.link.stream?.isOpen) return;
    this.parts.step.count("resyncs", label);
    this.hangUp(`asking for the whole config again, as ${reason}`);
  }

  private hangUp(reason: string): void {
    this.leaveLiveConfig();
    this.parts.link.hangUp(reason);
  }

  private fail(failure: Failure): void {
    this.leaveLiveConfig();
    this.policies.replay.awaitsLiveConfig = false;
    this.parts.link.fail(failure);
  }

  private leaveLiveConfig(): void {
    const { checkpointer, holds } = this.policies;
    if (holds.current) return;
    checkpointer.savePolicy(false);
    checkpointer.stopConfirming();
    if (this.parts.link.live) this.provenance.wentStale(this.parts.step);
  }

  private advance(): void {
    const { link } = this.parts;
    this.advanceHold();
    if (this.state !== "serving") return;
    this.policies.replay.review();
    if (link.stream) this.advanceStream(link.stream);
    else this.advanceOffline();
    if (!this.policies.holds.current) this.policies.checkpointer.savePolicy(link.live !== undefined);
  }

  private advanceHold(): void {
    const { step } = this.parts;
    const { holds, guard, checkpointer } = this.policies;
    if (holds.hasExpired()) {
      if (holds.standing?.kind === "pin") step.emit({ kind: "forgetPin" });
      else guard.acceptLoss();
      holds.release("its time ran out");
    }
    const hold = holds.current;
    if (!hold) return;
    checkpointer.stopConfirming();
    checkpointer.forgetPolicy();
    if (this.state === "serving") holds.advance();
    if (!holds.advanceRelease(checkpointer.configArrivedMs)) return;
    this.provenance.released(hold);
    this.resync("release", "a hold ended");
  }

  private advanceStream(stream: Upstream): void {
    const { step, link } = this.parts;
    const failure = link.checkDeadlines() ?? this.impatience(stream);
    if (failure) return this.fail(failure);
    if (step.due(this.congestedSinceMs + CONGESTION_MS)) {
      step.log(
        "warn",
        `the client has not kept up for ${formatDuration(CONGESTION_MS)}; pausing its config until it has`,
      );
      return this.hangUp("the client is not reading its config");
    }
    stream.advance();
    if (link.live && !this.policies.holds.current) this.advanceLive(stream);
  }

  /** Gives up on a stream when the snapshot would serve the client better than waiting. */
  private impatience({ liveSinceMs }: Upstream): Failure | undefined {
    const { replay, holds } = this.policies;
    if (holds.current) return undefined;
    if (liveSinceMs === undefined)
      return replay.hasLostPatience() ? this.parts.link.impatience(PATIENCE_MS) : undefined;
    const detail = `it left a request unanswered for ${formatDuration(STALL_MS)}`;
    return replay.hasStalled(liveSinceMs) ? { cause: "silent", detail, refusal: false } : undefined;
  }

  private advanceLive(stream: Upstream): void {
    const { client, rejections } = this.parts;
    if (rejections.takeDueResync()) return this.resync("rejection", "a rejection may be over");
    const checkpoint = this.policies.checkpointer.advance(stream);
    if (!checkpoint) return;
    // It has judged all that there is, so no replay could improve on that.
    client.boot.finish();
    if (!rejections.freezeSnapshot) rejections.allAccepted();
    this.policies.guard.reviewCheckpoint(checkpoint, !rejections.freezeSnapshot);
  }

  private advanceOffline(): void {
    const { link } = this.parts;
    const { replay, holds } = this.policies;
    // Live beats saved: the control plane gets its chance first, and then each fallback.
    const hasHadItsChance = link.isMidRound ? replay.hasLostPatience() : link.hasFailed;
    if (!holds.current && (hasHadItsChance || replay.unfinished) && replay.serve()) this.noteReplay();
    if (this.congestedSinceMs === Infinity && !replay.holdsBackDial()) link.dialIfDue(this.node);
  }
}
