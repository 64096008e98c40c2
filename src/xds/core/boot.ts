import { CDS, EDS, LDS } from "../../wire/type-urls.ts";
import type { Entry } from "./ledger.ts";
import { AWAITED_NAMED_TYPES } from "./resource-types.ts";
import type { Subscription } from "./subscription.ts";

/** Whether a client process has had a whole config. Until then it is cold, and may be given the snapshot. */
export class Boot {
  booted = false;
  /** After a replay any verdict counts, since an overlay is expected to be rejected again. */
  replayed = false;
  private readonly accepted = new Map<string, Set<string>>();
  /** Envoy asks for listeners once its first clusters are up. It boots without waiting for any that come later. */
  private firstEndpoints: ReadonlySet<string> | undefined;

  /** Envoy is not ready before this, whatever else it has. */
  get hasClustersAndListeners(): boolean {
    return this.booted || (this.accepted.has(CDS) && this.accepted.has(LDS));
  }

  finish(): void {
    this.booted = true;
    this.accepted.clear();
    this.firstEndpoints = undefined;
  }

  noteVerdict(typeUrl: string, entries: readonly Entry[], acked: boolean): void {
    if (this.booted || !(acked || this.replayed)) return;
    const names = this.accepted.get(typeUrl) ?? new Set();
    for (const entry of entries) for (const name of [...entry.names, ...entry.removed]) names.add(name);
    this.accepted.set(typeUrl, names);
  }

  /** Envoy subscribes to what a cluster or listener needs before it gives its verdict on them. */
  review(subscriptions: ReadonlyMap<string, Subscription>): void {
    if (this.booted) return;
    if (subscriptions.has(LDS)) this.firstEndpoints ??= new Set(subscriptions.get(EDS)?.names);
    if (!this.hasClustersAndListeners) return;
    const hasAllNames = (typeUrl: string): boolean => {
      const names = [...(subscriptions.get(typeUrl)?.names ?? [])];
      const needed = typeUrl === EDS ? names.filter((name) => this.firstEndpoints?.has(name)) : names;
      return needed.every((name) => this.accepted.get(typeUrl)?.has(name));
    };
    if (AWAITED_NAMED_TYPES.every(hasAllNames)) this.finish();
  }
}
