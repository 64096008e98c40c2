import { formatDuration } from "../../base/duration.ts";
import type { Failure } from "../../wire/failure.ts";
import { Backoff } from "./backoff.ts";
import { Outage } from "./outage.ts";
import { Upstream, type UpstreamParts } from "./upstream.ts";

const CONNECT_MS = 5000;
/** A large mesh can take this long over its first response. */
const FIRST_RESPONSE_MS = 60_000;
const FIRST_RESPONSE_WITH_FALLBACK_MS = 10_000;
/** A stream that has been live this long resets the backoff. */
const HEALTHY_MS = 30_000;

/** Which control plane to dial and when. There is at most one stream, so two sources never mix. */
export class Link {
  stream: Upstream | undefined;
  readonly outage: Outage;
  /** When the first address of this round was dialled. */
  roundStartedMs = 0;
  /** The last stream ended in a failure, and not by our choice. */
  hasFailed = false;
  private dialAtMs = 0;
  private streams = 0;
  /** One for each address that this round has tried. */
  private roundFailures: Failure[] = [];
  private readonly backoff: Backoff;
  private readonly parts: UpstreamParts;

  constructor(parts: UpstreamParts) {
    this.parts = parts;
    this.outage = new Outage(parts.step, parts.options.outageLog);
    this.backoff = new Backoff(parts.options.random);
  }

  get live(): Upstream | undefined {
    return this.stream?.liveSinceMs === undefined ? undefined : this.stream;
  }

  /** Whether a fallback is still to be tried before the next pause. */
  get isMidRound(): boolean {
    return this.roundFailures.length > 0;
  }

  dialIfDue(node: Uint8Array): void {
    const { step, options } = this.parts;
    if (this.stream || !step.due(this.dialAtMs)) return;
    if (!this.isMidRound) this.roundStartedMs = step.nowMs;
    const address = options.addresses[this.roundFailures.length] ?? "";
    this.stream = new Upstream(this.parts, ++this.streams, address, node);
    step.emit({ kind: "dial", streamId: this.stream.id, address });
  }

  postpone(delayMs: number): void {
    this.dialAtMs = Math.max(this.dialAtMs, this.parts.step.nowMs + delayMs);
  }

  becomeLive(stream: Upstream): void {
    stream.liveSinceMs = this.parts.step.nowMs;
    this.roundFailures = [];
    this.outage.connected(stream.address);
    this.parts.step.emit({ kind: "controlPlaneAnswered" });
  }

  /** Closes the stream for a reason of our own. The next dial starts a new round, at once. */
  hangUp(reason: string): void {
    const stream = this.close();
    if (stream?.liveSinceMs !== undefined) this.outage.hungUp(stream.address, reason);
    if (stream && this.wasHealthy(stream)) this.backoff.afterHealthyStreamMs();
    this.roundFailures = [];
    this.hasFailed = false;
    this.dialAtMs = this.parts.step.nowMs;
  }

  fail(failure: Failure): void {
    const stream = this.close();
    if (!stream) return;
    this.hasFailed = true;
    this.parts.step.count("failures", failure.cause);
    this.dialAtMs = this.parts.step.nowMs + this.noteFailure(stream, failure);
  }

  /** What to call a dial that has got nowhere in the time. */
  impatience(waitedMs: number): Failure {
    const waited = formatDuration(waitedMs);
    return this.stream?.isOpen || this.parts.options.reached()
      ? { cause: "silent", detail: `it accepted the connection and gave no answer in ${waited}`, refusal: false }
      : { cause: "timeout", detail: `no connection came about in ${waited}`, refusal: false };
  }

  /** Gives the failure of a stream that has run out of time. */
  checkDeadlines(): Failure | undefined {
    const { step, options } = this.parts;
    const { stream } = this;
    if (!stream) return undefined;
    if (stream.liveSinceMs !== undefined) {
      if (step.due(stream.liveSinceMs + HEALTHY_MS)) this.outage.provedHealthy(stream.address);
      return undefined;
    }
    if (!step.due(stream.dialledAtMs + CONNECT_MS)) return undefined;
    const hasFallback = this.roundFailures.length + 1 < options.addresses.length;
    const limitMs = hasFallback ? FIRST_RESPONSE_WITH_FALLBACK_MS : FIRST_RESPONSE_MS;
    if (!stream.isOpen) return this.impatience(CONNECT_MS);
    if (step.due(stream.dialledAtMs + limitMs)) return this.impatience(limitMs);
    // It is given longer, but the operator need not wait to hear of it.
    this.outage.dialFailed(stream.address, this.impatience(CONNECT_MS));
    return undefined;
  }

  /** Gives the pause before the next dial. */
  private noteFailure(stream: Upstream, failure: Failure): number {
    if (stream.liveSinceMs !== undefined) {
      const healthy = this.wasHealthy(stream) && !failure.refusal;
      this.outage.streamEnded(stream.address, failure, healthy);
      return healthy ? this.backoff.afterHealthyStreamMs() : this.backoff.afterFailedRoundMs([failure]);
    }
    this.outage.dialFailed(stream.address, failure);
    if (this.roundFailures.push(failure) < this.parts.options.addresses.length) return 0;
    return this.backoff.afterFailedRoundMs(this.roundFailures.splice(0));
  }

  private wasHealthy({ liveSinceMs }: Upstream): boolean {
    return liveSinceMs !== undefined && this.parts.step.nowMs - liveSinceMs >= HEALTHY_MS;
  }

  private close(): Upstream | undefined {
    const { stream } = this;
    this.stream = undefined;
    if (stream) this.parts.step.emit({ kind: "hangUp" });
    return stream;
  }
}
