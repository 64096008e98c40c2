import { CDS, ECDS, NDS } from "../../wire/type-urls.ts";
import type { Checkpointer } from "./checkpointer.ts";
import type { Received } from "./client.ts";
import type { Guard } from "./guard.ts";
import type { Holds } from "./holds.ts";
import type { Undo } from "./ledger.ts";
import type { Receipt, Resources, Response, Verdict } from "./messages.ts";
import type { Parts } from "./parts.ts";
import type { Replay } from "./replay.ts";
import { AGENT_TYPES, CONFIG_TYPES, isComplete, isSaved } from "./resource-types.ts";
import type { Upstream } from "./upstream.ts";

export interface Policies {
  readonly checkpointer: Checkpointer;
  readonly replay: Replay;
  readonly guard: Guard;
  readonly holds: Holds;
}

/** Carries responses down and verdicts up ("One for one" and "Real verdicts" in docs/ads-proxy.md). */
export class Relay {
  private readonly parts: Parts;
  private readonly policies: Policies;

  constructor(parts: Parts, policies: Policies) {
    this.parts = parts;
    this.policies = policies;
  }

  response(stream: Upstream, response: Response): void {
    const { step, options } = this.parts;
    const { typeUrl } = response;
    const forwarded = stream.watchesType(typeUrl);
    if (!forwarded || !isSaved(typeUrl)) step.emit({ kind: "unexpectedType", typeUrl, forwarded });
    // As in pilot-agent, an empty name table or trust bundle gets no reply.
    if (!forwarded || (AGENT_TYPES.includes(typeUrl) && response.resources.size === 0)) return;
    const isHeldBack = typeUrl === NDS && this.policies.holds.current;
    if ((AGENT_TYPES.includes(typeUrl) && !isHeldBack) || (typeUrl === ECDS && options.rewritesExtensions)) {
      stream.preparing.push(typeUrl);
      step.emit({ kind: "prepare", streamId: stream.id, response });
    } else {
      this.forward(stream, response);
    }
  }

  prepared(stream: Upstream, response: Response, error: string | undefined): void {
    const { rejections, recorder } = this.parts;
    const { typeUrl } = response;
    stream.preparing.splice(stream.preparing.indexOf(typeUrl), 1);
    if (error === undefined && typeUrl === ECDS) return this.forward(stream, response);
    stream.judge(typeUrl, stream.receiptFor(response), error);
    if (error !== undefined) return rejections.rejected(typeUrl, error, true);
    rejections.accepted(typeUrl, true);
    this.policies.checkpointer.arrived(typeUrl, recorder.live(response).size > 0);
  }

  /** Gives the verdict that it passed upstream, if the request was one. */
  request(received: Received): Verdict | undefined {
    const { step, link, recorder, rejections } = this.parts;
    const { subscription, change, outcome } = received;
    const { typeUrl } = subscription;
    recorder.subscriptionChanged(subscription, change);
    if (typeUrl === ECDS && (change.opening || change.added.length + change.dropped.length > 0)) {
      step.emit({ kind: "retainExtensions", names: new Set(subscription.names) });
    }
    const verdict = this.noteVerdict(received);
    // The rejected resource may be among those that the client has let go.
    if (change.dropped.length > 0) rejections.doubt(typeUrl);
    link.stream?.relay(subscription, change, verdict, outcome !== undefined && !verdict);
    return verdict;
  }

  private noteVerdict({ subscription: { typeUrl }, settled, outcome }: Received): Verdict | undefined {
    const { client, link, rejections } = this.parts;
    if (!outcome) return undefined;
    // "Real verdicts": a control plane hears only of what it sent itself, on this stream.
    const receipt = settled.findLast((entry) => entry.receipt && entry.receipt.streamId === link.stream?.id)?.receipt;
    if (outcome.kind === "nack") {
      rejections.rejected(typeUrl, outcome.error.message, receipt !== undefined);
      this.policies.replay.rejected(typeUrl, settled, outcome.error.message);
    }
    if (!receipt) return undefined;
    if (outcome.kind === "ack") rejections.accepted(typeUrl, isComplete(client.variant, typeUrl));
    if (outcome.kind !== "ignored") link.stream?.judgedTypes.add(typeUrl);
    this.policies.checkpointer.judged();
    return { receipt, outcome };
  }

  private forward(stream: Upstream, response: Response): void {
    const { client, offer, recorder } = this.parts;
    const { checkpointer, holds, replay } = this.policies;
    const { typeUrl } = response;
    const receipt: Receipt = stream.receiptFor(response);
    const isFirst = !offer.find(typeUrl)?.answered;
    const undo = recorder.live(response);
    if (typeUrl === CDS && (isFirst || undo.size > 0)) this.reviewClusters(undo, isFirst);
    checkpointer.arrived(typeUrl, undo.size > 0);
    if (holds.withholds(stream, response, receipt)) return;
    client.send(response, { origin: "live", receipt, undo: CONFIG_TYPES.includes(typeUrl) ? undefined : undo });
    replay.liveResponseSent();
  }

  private reviewClusters(undo: Undo, isFirst: boolean): void {
    const { offer, options } = this.parts;
    const { guard, holds } = this.policies;
    const offered = offer.of(CDS).resources;
    const removed = [...undo].flatMap(([name, before]) =>
      before && !offered.has(name) ? [[name, before] as const] : [],
    );
    const trip = guard.reviewClusters((isFirst || removed.length > 0) && !holds.current);
    if (holds.standing?.kind === "guard" && !guard.trip) holds.release("the clusters are back");
    if (trip && options.guard.mode === "hold") holds.guard(trip, this.clustersBefore(undo));
  }

  private clustersBefore(undo: Undo): Resources {
    const clusters = new Map(this.parts.offer.of(CDS).resources);
    for (const [name, before] of undo) {
      if (before) clusters.set(name, before);
      else clusters.delete(name);
    }
    return clusters;
  }
}
