import type { Request } from "./messages.ts";
import type { Step } from "./step.ts";

const UNPACED_NACKS = 3;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 4000;
/** A run of NACKs is over after this long without one. */
const RUN_ENDS_MS = 10_000;

interface NackRun {
  count: number;
  lastSentMs: number;
  waiting?: Request;
}

/**
 * The requests of one upstream stream. Some servers answer each NACK with the same resource, so a run of NACKs is
 * slowed down, or Envoy would spend all its time rejecting it.
 */
export class Outbox {
  private readonly runs = new Map<string, NackRun>();
  private node: Uint8Array | undefined;
  private readonly step: Step;

  constructor(step: Step, node: Uint8Array) {
    this.step = step;
    this.node = node;
  }

  /** The newest of several waiting NACKs stands for them all. */
  sendPaced(nack: Request): void {
    const run = this.runs.get(nack.typeUrl) ?? { count: 0, lastSentMs: -Infinity };
    if (this.step.nowMs - run.lastSentMs > RUN_ENDS_MS) run.count = 0;
    run.waiting = nack;
    this.runs.set(nack.typeUrl, run);
    this.advance();
  }

  /** A waiting NACK goes first, so that a type's requests keep their order. */
  send(request: Request): void {
    const run = this.runs.get(request.typeUrl);
    if (run) this.release(run);
    this.write(request);
  }

  advance(): void {
    for (const run of this.runs.values()) {
      const pauseMs = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (run.count - UNPACED_NACKS));
      if (run.waiting && (run.count < UNPACED_NACKS || this.step.due(run.lastSentMs + pauseMs))) this.release(run);
    }
  }

  private release(run: NackRun): void {
    if (!run.waiting) return;
    this.write(run.waiting);
    run.waiting = undefined;
    run.lastSentMs = this.step.nowMs;
    run.count++;
  }

  private write(request: Request): void {
    this.step.emit({ kind: "send", request: this.node ? { ...request, node: this.node } : request });
    this.node = undefined;
  }
}
