import { status as grpcStatus } from "@grpc/grpc-js";
import type { Clock } from "../../base/clock.ts";
import { describeError } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import { safeMessage } from "../../base/safe-text.ts";
import type { OnDemandStatus, XdsStatus } from "../../wire/agent-status.ts";
import { UNLOADED_PAGE_SIZE, type UnloadedPage } from "../../wire/on-demand.ts";
import type { ClientIdentity } from "../client-identity.ts";
import type { ClientStream } from "../client-stream.ts";
import { StagedStream, type Stage } from "../stage.ts";
import type { Effect } from "./core/effects.ts";
import { Machine, type Event } from "./core/machine.ts";
import { describeUnloaded } from "./listing.ts";
import { whyUnsuitable } from "./suitability.ts";

/** Status names this many rejected clusters at most. */
const MAX_REJECTED = 50;

export interface StageLinks {
  readonly clock: Pick<Clock, "monotonicMs">;
  readonly log: Logger;
  readonly bootstrap: Buffer;
  /** From the agent before this one. */
  readonly inUse: readonly string[];
  readonly onInUseChanged: () => void;
  readonly onLoaded: (seconds: number) => void;
}

/** Gives the machine of the current Envoy its streams. */
export class OnDemandStage implements Stage {
  /** Absent until a suitable Envoy has connected. */
  private machine: Machine | undefined;
  private stream: StagedStream | undefined;
  private readonly demandStreams = new Map<number, ClientStream>();
  private lastStreamId = 0;
  /** Performing one may cause an event, whose effects then wait their turn. */
  private readonly effects: Effect[] = [];
  private isPerforming = false;
  private earlierInUse: readonly string[];
  /** Why the stage is inactive. */
  private reason: string | undefined;
  private readonly loads = { count: 0, totalMs: 0, slowestMs: 0 };
  private readonly links: StageLinks;

  constructor(links: StageLinks) {
    this.links = links;
    this.earlierInUse = links.inUse;
  }

  wrap(stream: ClientStream, client: ClientIdentity, node: Uint8Array): ClientStream {
    this.stream = undefined;
    const reason = this.reason ?? whyUnsuitable(client, node, this.links.bootstrap);
    if (reason !== undefined) {
      this.standAside(reason);
      return stream;
    }
    this.machine ??= new Machine({ inUse: this.earlierInUse, bootstrap: this.links.bootstrap });
    const wrapped: StagedStream = new StagedStream(stream, (event) => {
      if (this.stream !== wrapped) return;
      if (event.kind === "disconnected") this.stream = undefined;
      this.dispatch(event);
    });
    return (this.stream = wrapped);
  }

  /** A stream on which Envoy asks for clusters. */
  accept(call: ClientStream): void {
    if (!this.machine) return call.refuse(grpcStatus.UNAVAILABLE, "no Envoy is given clusters on demand");
    const streamId = ++this.lastStreamId;
    this.demandStreams.set(streamId, call);
    call.listener = {
      request: (request) => this.dispatch({ kind: "demand", streamId, request }),
      congestion: (congested) => congested && call.refuse(grpcStatus.RESOURCE_EXHAUSTED, "the stream is not read"),
      ended: () => this.demandStreams.delete(streamId) && this.dispatch({ kind: "demandsEnded", streamId }),
    };
  }

  envoyStarted(): void {
    this.earlierInUse = this.inUse();
    this.machine = this.stream = undefined;
    for (const call of this.demandStreams.values()) call.close();
  }

  /** Says once why Envoy gets every cluster. */
  standAside(reason: string): void {
    if (this.reason === undefined) this.links.log.warn(`HOLDFAST_CLUSTERS=on-demand has no effect: ${reason}`);
    this.reason ??= reason;
    this.envoyStarted();
  }

  inUse(): readonly string[] {
    return this.machine?.inUse() ?? this.earlierInUse;
  }

  unloadedPage(from: number, inFull: boolean): UnloadedPage {
    return describeUnloaded(this.machine?.unloaded(from, from + UNLOADED_PAGE_SIZE) ?? [], inFull);
  }

  status(status: XdsStatus): XdsStatus {
    return { ...status, onDemand: this.ownStatus() };
  }

  ownStatus(): OnDemandStatus {
    const { known = 0, loaded = 0, rejected = [], reason = this.reason } = this.machine?.status() ?? {};
    const { count, totalMs, slowestMs } = this.loads;
    const rounded = (ms: number): number => Math.round(ms * 10) / 10;
    return {
      active: reason === undefined,
      reason: reason && safeMessage(reason),
      known,
      loaded,
      loads: { count, meanMs: rounded(totalMs / (count || 1)), slowestMs: rounded(slowestMs) },
      rejected: rejected.slice(0, MAX_REJECTED).map((each) => ({ ...each, message: safeMessage(each.message) })),
    };
  }

  private dispatch(event: Event): void {
    try {
      for (const effect of this.machine?.handle(event, this.links.clock.monotonicMs()) ?? []) this.effects.push(effect);
    } catch (error) {
      return this.fail(error);
    }
    if (this.isPerforming) return;
    this.isPerforming = true;
    try {
      for (const effect of this.effects) this.perform(effect);
    } finally {
      this.effects.length = 0;
      this.isPerforming = false;
    }
  }

  /** After a bug of ours Envoy reconnects, and the session then sends it the whole config as it is. */
  private fail(error: unknown): void {
    const { stream } = this;
    this.links.log.error(`in loading clusters on demand: ${error instanceof Error ? error.stack : String(error)}`);
    this.standAside(`loading them on demand failed: ${describeError(error)}`);
    stream?.refuse(grpcStatus.INTERNAL, describeError(error));
  }

  private perform(effect: Effect): void {
    const { log, onInUseChanged, onLoaded } = this.links;
    switch (effect.kind) {
      case "request":
        return this.stream?.toSession(effect.request);
      case "respond":
        return this.stream?.toEnvoy(effect.response, effect.nonce);
      case "answer":
        return this.demandStreams.get(effect.streamId)?.respond(effect.response, effect.response.nonce);
      case "log":
        return log[effect.level](safeMessage(effect.message));
      case "inUseChanged":
        return onInUseChanged();
      case "loaded":
        this.loads.count++;
        this.loads.totalMs += effect.elapsedMs;
        this.loads.slowestMs = Math.max(this.loads.slowestMs, effect.elapsedMs);
        return onLoaded(effect.elapsedMs / 1000);
    }
  }
}
