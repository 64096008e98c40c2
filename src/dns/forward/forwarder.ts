import type { Clock } from "../../base/clock.ts";
import { RCODE } from "../message/format.ts";
import type { Query } from "../message/query.ts";
import { errorResponse } from "../message/response.ts";
import type { Counts } from "../metrics.ts";
import type { Cache, CacheEntry } from "./cache.ts";
import { type Lifetime, lifetimeOf } from "./lifetime.ts";
import { isRelayedAlike, relay } from "./relay.ts";
import { isFailure, type Reply, sharingKey } from "./reply.ts";
import type { OnReply, Upstream } from "./upstream.ts";

// The timers of https://www.rfc-editor.org/rfc/rfc8767#section-5
/** How long a client waits for the resolvers when an expired answer is cached. */
const CLIENT_WAIT_MS = 1800;
/** For this long after a failure, stale answers go out at once. */
const FAILURE_MEMORY_MS = 30_000;
/** Meanwhile the resolvers are tried in the background, at most this often for each question. */
const RECHECK_MS = 1000;

/** Until there is a name table, any name may turn out to be the mesh's. */
const PROVISIONAL_TTL_SECONDS = 1;
/** Far more than a reply has addresses, so each is as likely as any other to come first. */
const ROTATIONS = 2 ** 20;

/** Until `sameUntilMs`, if it is given, the same query would get the same response over either transport. */
export type Respond = (response: Buffer, sameUntilMs?: number) => void;

export interface ForwarderParts {
  readonly upstream: Upstream;
  /** Absent when the cache is off. */
  readonly cache: Cache | undefined;
  readonly clock: Clock;
  readonly counts: Counts;
  readonly random: () => number;
  /** Such as `cluster.local`. */
  readonly clusterDomain: string;
  readonly hasTable: () => boolean;
}

/** Answers what the mesh does not know: from the cache, from the resolvers, or failing those with a stale answer. */
export class Forwarder {
  private readonly parts: ForwarderParts;
  /** For the current reply, which may be going to many clients. */
  private latest: { readonly reply: Reply; readonly lifetime: Lifetime } | undefined;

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
    const { reply, capSeconds, storedAtMs, expiresAtMs } = entry;
    const response = relay(query, reply, { capSeconds, ageSeconds, stale: false, rotation: this.anyRotation() });
    const nextSecondMs = storedAtMs + (ageSeconds + 1) * 1000;
    respond(response, isRelayedAlike(reply, query.type) ? Math.min(nextSecondMs, expiresAtMs) : undefined);
  }

  /** Whether a response that came with this `sameUntilMs` still holds. If so, it counts as a cache hit. */
  readonly repeats = (sameUntilMs: number): boolean => {
    if (this.parts.clock.monotonicMs() >= sameUntilMs) return false;
    this.parts.counts.cacheHits++;
    return true;
  };

  private forward(query: Query, key: string | undefined, respond: Respond): void {
    const accepted = this.ask(query, key, (reply, position) => {
      respond(reply ? this.freshResponse(query, reply, position) : errorResponse(query, RCODE.serverFailure));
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
    const settle = (reply?: Reply, position = 0): void => {
      if (responded) return;
      responded = true;
      cancelWait();
      if (reply && !isFailure(reply)) return respond(this.freshResponse(query, reply, position));
      expired.failedAtMs = clock.monotonicMs();
      respond(this.staleResponse(query, expired));
    };
    const cancelWait = clock.after(CLIENT_WAIT_MS, settle);
    if (!this.ask(query, key, settle)) settle();
  }

  private ask(query: Query, key: string | undefined, onReply?: OnReply): boolean {
    return this.parts.upstream.ask(query, key, (reply) => this.remember(query, key, reply), onReply);
  }

  private remember(query: Query, key: string | undefined, reply: Reply | undefined): void {
    const { cache, clock, hasTable } = this.parts;
    if (key === undefined || !cache || !hasTable()) return;
    const nowMs = clock.monotonicMs();
    if (reply && !isFailure(reply)) return cache.replace(key, reply, this.lifetime(query, reply), nowMs);
    const expired = cache.get(key, nowMs);
    if (expired && nowMs >= expired.expiresAtMs) expired.failedAtMs = nowMs;
  }

  private freshResponse(query: Query, reply: Reply, rotation: number): Buffer {
    return relay(query, reply, { capSeconds: this.ttlCapSeconds(query, reply), ageSeconds: 0, stale: false, rotation });
  }

  private ttlCapSeconds(query: Query, reply: Reply): number {
    if (!this.parts.hasTable()) return PROVISIONAL_TTL_SECONDS;
    return this.parts.cache && !query.personal ? this.lifetime(query, reply).capSeconds : Infinity;
  }

  private staleResponse(query: Query, { reply, capSeconds }: CacheEntry): Buffer {
    this.parts.counts.staleAnswers++;
    return relay(query, reply, { capSeconds, ageSeconds: 0, stale: true, rotation: this.anyRotation() });
  }

  private lifetime(query: Query, reply: Reply): Lifetime {
    if (this.latest?.reply !== reply)
      this.latest = { reply, lifetime: lifetimeOf(reply, query, this.parts.clusterDomain) };
    return this.latest.lifetime;
  }

  private anyRotation(): number {
    return Math.floor(this.parts.random() * ROTATIONS);
  }
}
