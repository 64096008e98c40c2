import { formatDuration } from "../../base/duration.ts";
import type { Failure } from "../../wire/failure.ts";
import { CDS } from "../../wire/type-urls.ts";
import type { Parts } from "./parts.ts";
import type { Policies } from "./policies.ts";
import { PATIENCE_MS, STALL_MS } from "./replay.ts";
import type { Transitions } from "./transitions.ts";
import type { Upstream } from "./upstream.ts";

/** While we do not read, istiod is blocked in one of the few push slots that all its proxies share. */
const CONGESTION_MS = 60_000;

/** After each event, does whatever has become due: dials, deadlines, replays, checkpoints and the stages of a hold. */
export class Agenda {
  /** Since when too much has been waiting for the client to read it. */
  congestedSinceMs = Infinity;
  private readonly parts: Parts;
  private readonly policies: Policies;
  private readonly transitions: Transitions;

  constructor(parts: Parts, policies: Policies, transitions: Transitions) {
    this.parts = parts;
    this.policies = policies;
    this.transitions = transitions;
  }

  /** `node` is that of the client, once it is connected and its saved state is loaded. */
  advance(node: Uint8Array | undefined): void {
    const { link } = this.parts;
    this.advanceHold(node !== undefined);
    if (!node) return;
    this.policies.replay.review();
    if (link.stream) this.advanceStream(link.stream);
    else this.advanceOffline(node);
    if (!this.policies.holds.current) this.policies.checkpointer.savePolicy(link.live !== undefined);
  }

  private advanceHold(hasClient: boolean): void {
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
    if (hasClient) holds.advance();
    if (holds.hasReplacedListeners) checkpointer.forgetPolicy();
    const { followsOffer } = holds;
    if (!holds.advanceRelease(checkpointer.configArrivedMs)) return;
    if (followsOffer) checkpointer.notePolicy();
    this.transitions.endHold(hold);
  }

  private advanceStream(stream: Upstream): void {
    const { step, link } = this.parts;
    const failure = link.checkDeadlines() ?? this.impatience(stream);
    if (failure) return this.transitions.fail(failure);
    if (step.due(this.congestedSinceMs + CONGESTION_MS)) {
      step.log(
        "warn",
        `the client has not kept up for ${formatDuration(CONGESTION_MS)}; pausing its config until it has`,
      );
      return this.transitions.hangUp("the client is not reading its config");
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
    const mayHideNack = rejections.reviewUnjudged(CDS, client.ledger.pending(CDS));
    if (rejections.takeDueResync(mayHideNack)) return this.transitions.resync("rejection", "a rejection may be over");
    const checkpoint = this.policies.checkpointer.advance(stream);
    if (!checkpoint) return;
    // It has judged all that there is, so no replay could improve on that.
    client.boot.finish();
    if (!rejections.freezeSnapshot) rejections.allAccepted();
    this.policies.guard.reviewCheckpoint(checkpoint, !rejections.freezeSnapshot);
  }

  private advanceOffline(node: Uint8Array): void {
    const { link } = this.parts;
    const { replay, holds } = this.policies;
    // Live beats saved: the control plane gets its chance first, and then each fallback.
    const hasHadItsChance = link.isMidRound ? replay.hasLostPatience() : link.hasFailed;
    if (!holds.current && (hasHadItsChance || replay.unfinished) && replay.serve()) this.transitions.noteReplay();
    if (this.congestedSinceMs === Infinity && !replay.holdsBackDial()) link.dialIfDue(node);
  }
}
