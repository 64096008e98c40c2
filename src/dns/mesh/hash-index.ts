import type { Span } from "../../wire/nds.ts";
import { lowerCaseByte } from "../message/query.ts";

// FNV-1a over lower-case text. Hashing can go on from an earlier hash, so a name may be hashed in parts.
const EMPTY_HASH = 0x811c9dc5 | 0;
const PRIME = 0x01000193;

export function hashText(text: string, before = EMPTY_HASH): number {
  let hash = before;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ lowerCaseByte(text.charCodeAt(index)), PRIME);
  return hash;
}

export function hashSpan(bytes: Uint8Array, { start, end }: Span, before = EMPTY_HASH): number {
  let hash = before;
  for (let index = start; index < end; index++) hash = Math.imul(hash ^ lowerCaseByte(bytes[index] ?? 0), PRIME);
  return hash;
}

const NODE = { next: 0, hash: 1, value: 2, length: 3 } as const;
const NONE = -1;

/**
 * Numbers, filed under hashes. Unlike a `Map` it keeps nothing on the heap, where thousands of long-lived objects
 * would make V8 enlarge its young generation, and it never pauses to rehash.
 */
export class HashIndex {
  private readonly buckets: Int32Array;
  private nodes: Int32Array;
  private used = 0;

  constructor(expectedCount: number) {
    this.buckets = new Int32Array(2 ** Math.ceil(Math.log2(expectedCount + 1))).fill(NONE);
    // Pages that are never written are never resident, so room to spare is close to free.
    this.nodes = new Int32Array(this.buckets.length * NODE.length);
  }

  add(hash: number, value: number): void {
    if (this.used === this.nodes.length) {
      const larger = new Int32Array(this.used * 2);
      larger.set(this.nodes);
      this.nodes = larger;
    }
    const bucket = this.bucketOf(hash);
    this.nodes[this.used + NODE.next] = this.buckets[bucket] ?? NONE;
    this.nodes[this.used + NODE.hash] = hash;
    this.nodes[this.used + NODE.value] = value;
    this.buckets[bucket] = this.used;
    this.used += NODE.length;
  }

  /** The newest value under the hash that passes the test. Different names can share a hash, so there must be one. */
  find(hash: number, passes: (value: number) => boolean): number | undefined {
    const { nodes } = this;
    for (let node = this.buckets[this.bucketOf(hash)] ?? NONE; node !== NONE; node = nodes[node + NODE.next] ?? NONE) {
      const value = nodes[node + NODE.value] ?? NONE;
      if (nodes[node + NODE.hash] === hash && passes(value)) return value;
    }
    return undefined;
  }

  private bucketOf(hash: number): number {
    return (hash ^ (hash >>> 15)) & (this.buckets.length - 1);
  }
}
