import type { Failure } from "../../wire/failure.ts";
import type { OutageLog } from "./outage-log.ts";
import type { Step } from "./step.ts";

/** Why one session has no live stream, and whether that amounts to an outage. */
export class Outage {
  failure: Failure | undefined;
  /** The address that `failure` is about. */
  address: string | undefined;
  sinceMs: number | undefined;
  /** The control plane has said that this workload may not have config, and has not taken that back. */
  denied = false;
  /** Streams in a row that ended soon after their first response, with no failed dial between them. */
  private shortStreams = 0;
  private readonly step: Step;
  private readonly log: OutageLog | undefined;

  constructor(step: Step, log: OutageLog | undefined) {
    this.step = step;
    this.log = log;
  }

  dialFailed(address: string, failure: Failure): void {
    this.shortStreams = 0;
    this.note(address, failure);
    this.announce(address, failure);
  }

  /** One stream that ends is routine, as istiod closes each after half an hour. Several short ones are not. */
  streamEnded(address: string, failure: Failure, wasHealthy: boolean): void {
    this.shortStreams = wasHealthy ? 0 : this.shortStreams + 1;
    this.note(address, failure);
    if (failure.refusal || this.shortStreams > 1) this.announce(address, failure);
    else this.step.log("info", `the stream to ${address} ended (${failure.detail}); reconnecting`);
  }

  /** The agent closed a live stream for a reason of its own. */
  hungUp(address: string, detail: string): void {
    this.note(address, { cause: "closed", detail, refusal: false });
  }

  connected(address: string): void {
    this.failure = this.address = this.sinceMs = undefined;
    this.denied = false;
    this.log?.connected(this.step, address);
    // After a run of short streams, one more response is no sign that it is over.
    if (this.shortStreams === 0) this.log?.end(this.step, address);
  }

  /** A stream that was never in trouble does not end the outage of another client. */
  provedHealthy(address: string): void {
    if (this.shortStreams > 0) this.log?.end(this.step, address);
    this.shortStreams = 0;
  }

  private note(address: string, failure: Failure): void {
    this.failure = failure;
    this.address = address;
    this.sinceMs ??= this.log?.sinceMs ?? this.step.nowMs;
    this.denied ||= failure.cause === "permission-denied";
  }

  private announce(address: string, failure: Failure): void {
    this.log?.announce(this.step, address, failure, this.sinceMs ?? this.step.nowMs);
  }
}
