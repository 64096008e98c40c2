import protobuf from "protobufjs";

export const WireType = { varint: 0, fixed64: 1, lengthDelimited: 2, fixed32: 5 } as const;

/** One field as it is on the wire. Its slices are of the message's own bytes. */
export interface WireField {
  readonly number: number;
  readonly wireType: number;
  /** Without the tag, and without the length of a length-delimited field. */
  readonly value: Uint8Array;
  readonly whole: Uint8Array;
}

const WIRE_TYPES: readonly number[] = Object.values(WireType);

function readField(reader: protobuf.Reader): WireField {
  const start = reader.pos;
  const tag = reader.uint32();
  const [number, wireType] = [tag >>> 3, tag & 7];
  if (number === 0 || !WIRE_TYPES.includes(wireType)) throw new Error("not a field");
  const length = wireType === WireType.lengthDelimited ? reader.uint32() : undefined;
  const valueStart = reader.pos;
  if (length === undefined) reader.skipType(wireType);
  else reader.skip(length);
  const [value, whole] = [reader.buf.subarray(valueStart, reader.pos), reader.buf.subarray(start, reader.pos)];
  return { number, wireType, value, whole };
}

/** Gives `undefined` for bytes that are not a message. */
export function splitFields(bytes: Uint8Array): WireField[] | undefined {
  const reader = protobuf.Reader.create(bytes);
  const fields: WireField[] = [];
  try {
    while (reader.pos < reader.len) fields.push(readField(reader));
    return fields;
  } catch {
    return undefined;
  }
}

/** How many items two lists share at their start, and how many more at their end. */
export function commonEnds<Item>(
  before: readonly Item[],
  after: readonly Item[],
  isSame: (one: Item, other: Item) => boolean,
): { readonly head: number; readonly tail: number } {
  const shorter = Math.min(before.length, after.length);
  const sameAt = (index: number): boolean => isSame(before.at(index) as Item, after.at(index) as Item);
  let [head, tail] = [0, 0];
  while (head < shorter && sameAt(head)) head++;
  while (head + tail < shorter && sameAt(-1 - tail)) tail++;
  return { head, tail };
}

/** Two messages without the fields that both begin or end with, which leaves little of a large one to decode. */
export function withoutCommonFields(before: Uint8Array, after: Uint8Array): [Uint8Array, Uint8Array] {
  const [earlier, later] = [splitFields(before), splitFields(after)];
  if (!earlier || !later) return [before, after];
  const { head, tail } = commonEnds(earlier, later, (one, other) => Buffer.compare(one.whole, other.whole) === 0);
  const middle = (fields: WireField[]): Uint8Array => {
    return Buffer.concat(fields.slice(head, fields.length - tail).map(({ whole }) => whole));
  };
  return [middle(earlier), middle(later)];
}
