import type { Pin, Snapshot } from "../../snapshot/snapshot.ts";
import type { Failure } from "../../wire/failure.ts";
import type { Hold } from "./holds.ts";
import type { Parts } from "./parts.ts";
import type { Policies } from "./policies.ts";
import { Provenance } from "./provenance.ts";

/** The ways in which a client's config changes its source. Each saves unsaved policy first, or lets it go. */
export class Transitions {
  readonly provenance = new Provenance();
  private readonly parts: Parts;
  private readonly policies: Policies;

  constructor(parts: Parts, policies: Policies) {
    this.parts = parts;
    this.policies = policies;
  }

  pin(pin: Pin, snapshot: Snapshot): void {
    this.leaveLiveConfig();
    this.policies.holds.pin(pin, snapshot);
  }

  startReplay(reason: "overlay" | "rejection"): void {
    this.policies.replay.start(reason);
    this.noteReplay();
  }

  noteReplay(): void {
    this.policies.checkpointer.forgetPolicy();
    this.provenance.replayed(this.parts.saved);
  }

  /** Call once the client no longer has `hold`. */
  endHold(hold: Hold): void {
    this.provenance.released(hold);
    this.resync("release", "a hold ended");
  }

  /** The one repair for every doubt: a new stream is sent everything. */
  resync(label: string, reason: string): void {
    if (!this.parts.link.stream?.isOpen) return;
    this.parts.step.count("resyncs", label);
    this.hangUp(`asking for the whole config again, as ${reason}`);
  }

  hangUp(reason: string): void {
    this.leaveLiveConfig();
    this.parts.link.hangUp(reason);
  }

  fail(failure: Failure): void {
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
}
