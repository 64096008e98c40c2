import { CDS, ECDS, NDS } from "../../wire/type-urls.ts";
import type { Received } from "./client.ts";
import type { Entry, Undo } from "./ledger.ts";
import type { Receipt, Resources, Response, Verdict } from "./messages.ts";
import type { Parts } from "./parts.ts";
import type { Policies } from "./policies.ts";
import { CONFIG_TYPES, isSaved } from "./resource-types.ts";
import type { Subscription } from "./subscription.ts";
import type { Upstream } from "./upstream.ts";

/**
 * Whether a NACK may be about something that no longer matters: one verdict on several responses carries the error
 * of any of them, and the client also rejects a bad resource that it has just let go.
 */
function mayBeOver({ wildcard, names }: Subscription, settled: readonly Entry[]): boolean {
  return settled.length > 1 || (!wildcard && settled.some((entry) => entry.names.some((name) => !names.has(name))));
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
    const isForAgent = options.agentTypes.includes(typeUrl);
    const forwarded = stream.watchesType(typeUrl);
    if (!forwarded || !isSaved(typeUrl)) step.emit({ kind: "unexpectedType", typeUrl, forwarded });
    // As in pilot-agent, an empty name table or trust bundle gets no reply.
    if (!forwarded || (isForAgent && response.resources.size === 0)) return;
    const isHeldBack = typeUrl === NDS && this.policies.holds.current;
    if ((isForAgent && !isHeldBack) || (typeUrl === ECDS && options.rewritesExtensions)) {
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
    recorder.live(response);
    this.policies.checkpointer.arrived(typeUrl);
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

  private noteVerdict({ subscription, settled, outcome }: Received): Verdict | undefined {
    const { typeUrl } = subscription;
    const { client, link, rejections } = this.parts;
    if (!outcome) return undefined;
    // "Real verdicts": a control plane hears only of what it sent itself, on this stream.
    const entry = settled.findLast(({ receipt }) => receipt && receipt.streamId === link.stream?.id);
    if (outcome.kind === "nack") {
      rejections.rejected(typeUrl, outcome.error.message, entry !== undefined);
      if (mayBeOver(subscription, settled)) rejections.doubt(typeUrl);
      this.policies.replay.rejected(typeUrl, settled, outcome.error.message);
    }
    if (!entry?.receipt) return undefined;
    if (outcome.kind === "ack") rejections.accepted(typeUrl, client.wasWholeSet(subscription, entry));
    if (outcome.kind !== "ignored") link.stream?.judgedTypes.add(typeUrl);
    this.policies.checkpointer.judged();
    return { receipt: entry.receipt, outcome };
  }

  private forward(stream: Upstream, response: Response): void {
    const { client, offer, recorder } = this.parts;
    const { checkpointer, holds, replay } = this.policies;
    const { typeUrl } = response;
    const receipt: Receipt = stream.receiptFor(response);
    const isFirst = !offer.find(typeUrl)?.answered;
    const undo = recorder.live(response);
    if (typeUrl === CDS && (isFirst || undo.size > 0)) this.reviewClusters(undo, isFirst);
    checkpointer.arrived(typeUrl);
    if (holds.withholds(stream, response, receipt)) {
      const offered = offer.find(typeUrl);
      if (offered) offered.withheld = true;
      return;
    }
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
