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

/**
 * Logs the start of an outage, each new cause and the end, and never a retry. The sessions of one workload share it,
 * since gRPC clients come and go during an outage.
 */
export class OutageLog {
  /** When the outage that has been announced began. */
  sinceMs: number | undefined;
  /** The last cause that was logged for each address. */
  private readonly announced = new Map<string, FailureCause>();
  private lastConnected: string | undefined;

  announce(step: Step, address: string, { cause, detail }: Failure, sinceMs: number): void {
    if (this.announced.get(address) === cause) return;
    const starts = this.sinceMs === undefined;
    this.sinceMs ??= sinceMs;
    this.announced.set(address, cause);
    const what = starts ? "outage began" : "outage continues";
    const message = `${what}: no config from ${address} (${cause}: ${detail}). ${REMEDIES[cause]}`;
    step.log("warn", message, starts ? "outage-start" : undefined);
  }

  connected(step: Step, address: string): void {
    if (this.sinceMs === undefined && address !== this.lastConnected) step.log("info", `connected to ${address}`);
    this.lastConnected = address;
  }

  end(step: Step, address: string): void {
    if (this.sinceMs === undefined) return;
    const lasted = formatDuration(step.nowMs - this.sinceMs);
    this.sinceMs = undefined;
    this.announced.clear();
    step.log("info", `outage ended after ${lasted}: connected to ${address}`, "outage-end");
  }
}
