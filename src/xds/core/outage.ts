import { formatDuration } from "../../base/duration.ts";
import type { Failure } from "../../wire/failure.ts";
import type { FailureCause } from "../../wire/link.ts";
import type { Step } from "./step.ts";

const REMEDIES: Readonly<Record<FailureCause, string>> = {
  dns: "Check the discovery address and the cluster's DNS.",
  refused: "Check that the control plane is running.",
  timeout: "Check the network and its policies between this workload and the control plane.",
  tls: "Check that the root certificate is this mesh's, and that ISTIOD_SAN names the control plane.",
  unauthenticated: "Check the token or client certificate, and ISTIO_META_CLUSTER_ID.",
  "permission-denied": "Check that the token's namespace and service account are this workload's.",
  overloaded: "It is limiting new streams, so retries are slowed down.",
  silent: "Check the control plane's load, and any proxy in between.",
  closed: "Check the control plane's log.",
};

/** Why there is no live stream. It logs the start of an outage, each new cause and the end, and never a retry. */
export class Outage {
  failure: Failure | undefined;
  /** The address that `failure` is about. */
  address: string | undefined;
  sinceMs: number | undefined;
  /** The control plane has said that this workload may not have config, and has not taken that back. */
  denied = false;
  /** The last cause that was logged for each address. Empty unless an outage has been announced. */
  private readonly announced = new Map<string, FailureCause>();
  private announcedSinceMs = 0;
  /** Streams in a row that ended soon after their first response, with no failed dial between them. */
  private shortStreams = 0;
  private lastConnected: string | undefined;
  private readonly step: Step;

  constructor(step: Step) {
    this.step = step;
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
    if (this.announced.size === 0 && address !== this.lastConnected) this.step.log("info", `connected to ${address}`);
    this.lastConnected = address;
    // After a run of short streams, one more response is no sign that it is over.
    if (this.shortStreams === 0) this.end(address);
  }

  provedHealthy(address: string): void {
    this.shortStreams = 0;
    this.end(address);
  }

  private note(address: string, failure: Failure): void {
    this.failure = failure;
    this.address = address;
    this.sinceMs ??= this.step.nowMs;
    this.denied ||= failure.cause === "permission-denied";
  }

  private announce(address: string, { cause, detail }: Failure): void {
    if (this.announced.get(address) === cause) return;
    const starts = this.announced.size === 0;
    if (starts) this.announcedSinceMs = this.sinceMs ?? this.step.nowMs;
    this.announced.set(address, cause);
    const what = starts ? "outage began: no config from" : "outage continues: no config from";
    const message = `${what} ${address} (${cause}: ${detail}). ${REMEDIES[cause]}`;
    this.step.log("warn", message, starts ? "outage-start" : undefined);
  }

  private end(address: string): void {
    if (this.announced.size === 0) return;
    this.announced.clear();
    const lasted = formatDuration(this.step.nowMs - this.announcedSinceMs);
    this.step.log("info", `outage ended after ${lasted}: connected to ${address}`, "outage-end");
  }
}
