import type { Clock } from "../../base/clock.ts";
import { RCODE } from "../message/format.ts";
import type { Query } from "../message/query.ts";
import { errorResponse } from "../message/response.ts";
import type { Counts } from "../metrics.ts";
import { type Cache, type CacheEntry, lifetimeOf } from "./cache.ts";
import { relay } from "./relay.ts";
import { isFailure, type Reply, sharingKey } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

// The timers of https://www.rfc-editor.org/rfc/rfc8767#section-5
/** How long a client waits for the resolvers when an expired answer is at hand. */
const CLIENT_WAIT_MS = 1800;
/** For this long after a failure, nobody is made to wait again. */
const FAILURE_MEMORY_MS = 30_000;
/** Meanwhile the resolvers are tried in the background, at most this often for each question. */
const RECHECK_MS = 1000;

/** Until there is a name table, any name may turn out to be the mesh's. */
const PROVISIONAL_TTL_SECONDS = 1;

export type Respond = (response: Buffer) => void;

export interface ForwarderParts {
  readonly upstream: Upstream;
  /** Absent when the cache is off. */
  readonly cache: Cache | undefined;
  readonly clock: Clock;
  readonly counts: Counts;
  readonly hasTable: () => boolean;
}

/** Answers what the mesh does not know: from the cache, from the resolvers, or failing those with a stale answer. */
export class Forwarder {
  private readonly parts: ForwarderParts;

  constructor(parts: ForwarderParts) {
    this.parts = parts;
  }

  /** Calls `respond` exactly once. */
  answer(query: Query, respond: Respond): void {
    const { cache, clock, counts } = this.parts;
    const nowMs = clock.monotonicMs();
    const key = query.personal ? undefined : sharingKey(query);
    const entry = key === undefined ? undefined : cache?.get(key, nowMs);
    if (!entry) return this.forward(query, key, respond);
    if (nowMs >= entry.expiresAtMs) return this.refresh(query, key, entry, respond);
    counts.cacheHits++;
    const ageSeconds = Math.floor((nowMs - entry.storedAtMs) / 1000);
    respond(relay(query, entry.reply, { capSeconds: entry.capSeconds, ageSeconds, stale: false }));
  }

  private forward(query: Query, key: string | undefined, respond: Respond): void {
    const accepted = this.ask(query, key, (reply) => {
      respond(reply ? this.freshResponse(query, reply) : errorResponse(query, RCODE.serverFailure));
    });
    if (accepted) return;
    this.parts.counts.refusedQueries++;
    respond(errorResponse(query, RCODE.refused));
  }

  private refresh(query: Query, key: string | undefined, expired: CacheEntry, respond: Respond): void {
    const { clock } = this.parts;
    const sinceFailureMs = clock.monotonicMs() - (expired.failedAtMs ?? -Infinity);
    if (sinceFailureMs < FAILURE_MEMORY_MS) {
      if (sinceFailureMs >= RECHECK_MS) this.ask(query, key);
      return respond(this.staleResponse(query, expired));
    }
    let responded = false;
    const settle = (reply?: Reply): void => {
      if (responded) return;
      responded = true;
      cancelWait();
      if (reply && !isFailure(reply)) return respond(this.freshResponse(query, reply));
      expired.failedAtMs = clock.monotonicMs();
      respond(this.staleResponse(query, expired));
    };
    const cancelWait = clock.after(CLIENT_WAIT_MS, settle);
    if (!this.ask(query, key, settle)) settle();
  }

  private ask(query: Query, key: string | undefined, onReply?: (reply: Reply | undefined) => void): boolean {
    return this.parts.upstream.ask(query, key, (reply) => this.remember(query, key, reply), onReply);
  }

  private remember(query: Query, key: string | undefined, reply: Reply | undefined): void {
    const { cache, clock, hasTable } = this.parts;
    if (key === undefined || !cache || !hasTable()) return;
    const nowMs = clock.monotonicMs();
    if (reply && !isFailure(reply)) return cache.replace(key, reply, lifetimeOf(reply, query.type), nowMs);
    const expired = cache.get(key, nowMs);
    if (expired && nowMs >= expired.expiresAtMs) expired.failedAtMs = nowMs;
  }

  private freshResponse(query: Query, reply: Reply): Buffer {
    return relay(query, reply, { capSeconds: this.ttlCapSeconds(query, reply), ageSeconds: 0, stale: false });
  }

  private ttlCapSeconds(query: Query, reply: Reply): number {
    if (!this.parts.hasTable()) return PROVISIONAL_TTL_SECONDS;
    return this.parts.cache && !query.personal ? lifetimeOf(reply, query.type).capSeconds : Infinity;
  }

  private staleResponse(query: Query, { reply, capSeconds }: CacheEntry): Buffer {
    this.parts.counts.staleAnswers++;
    return relay(query, reply, { capSeconds, ageSeconds: 0, stale: true });
  }
}
