import { Arena } from "./arena.ts";

/** One name in the arena: the next name of its bucket, its value, and its text. */
const NODE = { next: 0, value: 4, length: 8, text: 9 } as const;
const NONE = -1;

/** FNV-1a. The names come from the control plane, so no client can choose ones that collide. */
function hash(name: string): number {
  let value = 0x811c9dc5 | 0;
  for (let index = 0; index < name.length; index++) value = Math.imul(value ^ name.charCodeAt(index), 0x01000193);
  return value ^ (value >>> 15);
}

/**
 * A map from ASCII names of up to 255 characters to numbers. Unlike a `Map`, it keeps nothing on the heap, where
 * thousands of long-lived strings would make V8 enlarge its young generation, and it never pauses to rehash.
 */
export class NameIndex {
  private readonly nodes = new Arena();
  private readonly buckets: Int32Array;

  constructor(expectedNames: number) {
    this.buckets = new Int32Array(2 ** Math.ceil(Math.log2(expectedNames + 1))).fill(NONE);
  }

  get(name: string): number | undefined {
    const node = this.find(name, this.bucketOf(name));
    return node === NONE ? undefined : this.nodes.bytes.readInt32LE(node + NODE.value);
  }

  /** Hides any earlier value of the name. */
  set(name: string, value: number): void {
    const bucket = this.bucketOf(name);
    const node = this.nodes.reserve(NODE.text + name.length);
    const { bytes } = this.nodes;
    bytes.writeInt32LE(this.buckets[bucket] ?? NONE, node + NODE.next);
    bytes.writeInt32LE(value, node + NODE.value);
    bytes[node + NODE.length] = name.length;
    bytes.write(name, node + NODE.text, "latin1");
    this.buckets[bucket] = node;
  }

  private bucketOf(name: string): number {
    return hash(name) & (this.buckets.length - 1);
  }

  private find(name: string, bucket: number): number {
    let node = this.buckets[bucket] ?? NONE;
    while (node !== NONE && !this.holds(node, name)) node = this.nodes.bytes.readInt32LE(node + NODE.next);
    return node;
  }

  private holds(node: number, name: string): boolean {
    const { bytes } = this.nodes;
    if (bytes[node + NODE.length] !== name.length) return false;
    for (let index = 0; index < name.length; index++) {
      if (bytes[node + NODE.text + index] !== name.charCodeAt(index)) return false;
    }
    return true;
  }
}
