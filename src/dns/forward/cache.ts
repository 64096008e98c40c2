import { FLAG, HEADER, RCODE, RECORD, TYPE } from "../message/format.ts";
import { rcodeOf, type Reply } from "./reply.ts";

const POSITIVE_CAP_SECONDS = 30;
/** Short, so that a name is found soon after its Service is created. */
const NEGATIVE_CAP_SECONDS = 5;
/** How long past its expiry an answer may stand in: https://www.rfc-editor.org/rfc/rfc8767#section-5 */
const LONGEST_STALE_MS = 24 * 3_600_000;

/** What V8 and malloc spend on an entry besides its key and packet, and on each record that we index. */
const ENTRY_OVERHEAD_BYTES = 512;
const RECORD_OVERHEAD_BYTES = 56;
const SOA_MINIMUM_BYTES = 4;

export interface CacheEntry {
  readonly reply: Reply;
  readonly capSeconds: number;
  readonly storedAtMs: number;
  readonly expiresAtMs: number;
  /** When the resolvers last failed to refresh it. */
  failedAtMs: number | undefined;
}

export interface Lifetime {
  /** The longest TTL that a client may see. */
  readonly capSeconds: number;
  /** 0 if it must not be cached. */
  readonly keepSeconds: number;
}

/** Negative answers follow https://www.rfc-editor.org/rfc/rfc2308#section-5: no SOA record, no caching. */
export function lifetimeOf(reply: Reply, queryType: number): Lifetime {
  const { packet, records } = reply;
  const answerCount = packet.readUInt16BE(HEADER.answers);
  const hasData = records.slice(0, answerCount).some(({ type }) => type === queryType || queryType === TYPE.any);
  const isNegative = rcodeOf(reply) === RCODE.nameError || !hasData;
  const authorities = records.slice(answerCount, answerCount + packet.readUInt16BE(HEADER.authorities));
  const soa = authorities.find(({ type }) => type === TYPE.soa);
  const soaMinimum = soa ? packet.readUInt32BE(soa.end - SOA_MINIMUM_BYTES) : Infinity;
  const capSeconds = isNegative ? Math.min(soaMinimum, NEGATIVE_CAP_SECONDS) : POSITIVE_CAP_SECONDS;

  const isAnswer = rcodeOf(reply) === RCODE.noError || rcodeOf(reply) === RCODE.nameError;
  if (!isAnswer || reply.flags & FLAG.truncated || (isNegative && !soa)) return { capSeconds, keepSeconds: 0 };
  const ttls = records.map(({ fields }) => packet.readUInt32BE(fields + RECORD.ttl));
  return { capSeconds, keepSeconds: Math.min(capSeconds, ...ttls) };
}

function costOf(key: string, { packet, records }: Reply): number {
  return ENTRY_OVERHEAD_BYTES + key.length + packet.length + records.length * RECORD_OVERHEAD_BYTES;
}

/**
 * Forwarded answers, fresh and expired. The entry that was stored longest ago goes first: a name in use is stored
 * again each time it expires, so that is close to least recently used, and a hit has nothing to update.
 */
export class Cache {
  usedBytes = 0;
  private readonly limitBytes: number;
  private readonly entries = new Map<string, CacheEntry>();

  constructor(limitBytes: number) {
    this.limitBytes = limitBytes;
  }

  /** The entry may have expired. */
  get(key: string, nowMs: number): CacheEntry | undefined {
    const entry = this.entries.get(key);
    if (!entry || nowMs - entry.expiresAtMs <= LONGEST_STALE_MS) return entry;
    this.remove(key);
    return undefined;
  }

  /** Even a reply that cannot be kept ends the entry before it, which must not come back as a stale answer. */
  replace(key: string, reply: Reply, { capSeconds, keepSeconds }: Lifetime, nowMs: number): void {
    this.remove(key);
    const cost = costOf(key, reply);
    if (keepSeconds === 0 || cost > this.limitBytes) return;
    for (const oldest of this.entries.keys()) {
      if (this.usedBytes + cost <= this.limitBytes) break;
      this.remove(oldest);
    }
    // The packet may be a slice of a much larger buffer.
    const packet = Buffer.allocUnsafeSlow(reply.packet.length).fill(reply.packet);
    const expiresAtMs = nowMs + keepSeconds * 1000;
    const entry = { reply: { ...reply, packet }, capSeconds, storedAtMs: nowMs, expiresAtMs, failedAtMs: undefined };
    this.entries.set(key, entry);
    this.usedBytes += cost;
  }

  private remove(key: string): void {
    const entry = this.entries.get(key);
    if (!entry) return;
    this.entries.delete(key);
    this.usedBytes -= costOf(key, entry.reply);
  }
}
