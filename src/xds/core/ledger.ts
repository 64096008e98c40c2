import type { StoredResource } from "../../snapshot/snapshot.ts";
import type { Receipt } from "./messages.ts";

/** Far more than Envoy leaves unanswered. It bounds what a client that reads and never replies can cost. */
const MOST_ENTRIES_PER_TYPE = 10_000;

export type Origin = "live" | "snapshot" | "overlay" | "hold";

/** For each name that a response changed, the body that it had before. */
export type Undo = ReadonlyMap<string, StoredResource | undefined>;

/** A response that the client has been sent. It holds no body of that response, so that the message can be freed. */
export interface Entry {
  readonly nonce: string;
  readonly origin: Origin;
  readonly sentAtMs: number;
  readonly version: string;
  readonly names: readonly string[];
  readonly removed: readonly string[];
  /** Of `names`, for workloads. */
  readonly versions?: readonly string[];
  /** Present if the control plane waits for the verdict. */
  readonly receipt?: Receipt;
  readonly undo?: Undo;
}

/** The responses that await the client's verdict, oldest first. */
export class Ledger {
  private readonly entries = new Map<string, Entry[]>();

  add(typeUrl: string, entry: Entry): void {
    const entries = this.entries.get(typeUrl) ?? [];
    if (entries.push(entry) > MOST_ENTRIES_PER_TYPE) entries.shift();
    this.entries.set(typeUrl, entries);
  }

  /** Takes out the entry with the nonce and all before it. A nonce that is used again settles nothing. */
  settle(typeUrl: string, nonce: string): Entry[] {
    const entries = this.entries.get(typeUrl) ?? [];
    return entries.splice(0, entries.findIndex((entry) => entry.nonce === nonce) + 1);
  }

  discard(typeUrl: string): void {
    this.entries.delete(typeUrl);
  }

  pending(typeUrl: string): readonly Entry[] {
    return this.entries.get(typeUrl) ?? [];
  }

  awaitsAny(typeUrls: readonly string[]): boolean {
    return typeUrls.some((typeUrl) => this.pending(typeUrl).length > 0);
  }

  /** Whether anything that did not come from the control plane awaits a verdict. */
  awaitsLocal(typeUrls: readonly string[]): boolean {
    return typeUrls.some((typeUrl) => this.pending(typeUrl).some(({ origin }) => origin !== "live"));
  }
}
