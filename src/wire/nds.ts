import protobuf from "protobufjs/minimal.js";
import ndsProto from "../../proto/nds.proto?codecs";
import { asBuffer, codecsOf } from "./codec.ts";

export interface NameInfo {
  readonly ips: readonly string[];
  readonly registry: string;
  readonly shortname: string;
  readonly namespace: string;
  readonly altHosts: readonly string[];
}

export interface NameTable {
  readonly table: Readonly<Record<string, NameInfo>>;
}

export interface NameEntry extends NameInfo {
  readonly host: string;
}

/** Where a string lies in the encoded table. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface EntrySpans {
  readonly offset: number;
  host: Span;
  readonly ips: Span[];
  registry: Span;
  shortname: Span;
  namespace: Span;
  readonly altHosts: Span[];
}

/** The whole table at once. The agent reads it an entry at a time instead, with {@link scanNameEntries}. */
export const nameTable = codecsOf(ndsProto)<NameTable>("NameTable");

/** The tag of a string or a message. */
const tagOf = (field: number): number => (field << 3) | 2;
const TABLE_ENTRY = tagOf(1);
const ENTRY = { host: tagOf(1), info: tagOf(2) };
const INFO = { ip: tagOf(1), registry: tagOf(2), shortname: tagOf(3), namespace: tagOf(4), altHost: tagOf(5) };

/** Reads the length of a string or nested message, and gives the position at which it ends. */
function enterMessage(reader: protobuf.Reader): number {
  const length = reader.uint32();
  return reader.pos + length;
}

function skipField(reader: protobuf.Reader, tag: number): void {
  if (tag >>> 3 === 0) throw new RangeError(`field number 0 before byte ${reader.pos}`);
  reader.skipType(tag & 7);
}

/** Checks the fields of a message, entering those that `nestedTags[depth]` names. Gives how many it entered. */
function checkMessage(reader: protobuf.Reader, end: number, nestedTags: readonly number[], depth: number): number {
  let entered = 0;
  while (reader.pos < end) {
    const tag = reader.uint32();
    if (tag === nestedTags[depth]) {
      checkMessage(reader, enterMessage(reader), nestedTags, depth + 1);
      entered++;
    } else {
      skipField(reader, tag);
    }
  }
  if (reader.pos > end) throw new RangeError(`a field runs past the end of its message at byte ${end}`);
  return entered;
}

/** Throws if the bytes are not a name table. It decodes no text, so even a huge table takes a few milliseconds. */
export function countNameEntries(body: Uint8Array): number {
  return checkMessage(protobuf.Reader.create(body), body.length, [TABLE_ENTRY, ENTRY.info], 0);
}

const ABSENT: Span = { start: 0, end: 0 };

function readSpan(reader: protobuf.Reader): Span {
  const end = enterMessage(reader);
  const start = reader.pos;
  reader.pos = end;
  return { start, end };
}

function scanInfo(reader: protobuf.Reader, entry: EntrySpans): void {
  for (const end = enterMessage(reader); reader.pos < end;) {
    const tag = reader.uint32();
    if (tag === INFO.ip) entry.ips.push(readSpan(reader));
    else if (tag === INFO.registry) entry.registry = readSpan(reader);
    else if (tag === INFO.shortname) entry.shortname = readSpan(reader);
    else if (tag === INFO.namespace) entry.namespace = readSpan(reader);
    else if (tag === INFO.altHost) entry.altHosts.push(readSpan(reader));
    else skipField(reader, tag);
  }
}

function scanEntry(reader: protobuf.Reader): EntrySpans {
  const entry = {
    offset: reader.pos,
    host: ABSENT,
    ips: [],
    registry: ABSENT,
    shortname: ABSENT,
    namespace: ABSENT,
    altHosts: [],
  };
  for (const end = enterMessage(reader); reader.pos < end;) {
    const tag = reader.uint32();
    if (tag === ENTRY.host) entry.host = readSpan(reader);
    else if (tag === ENTRY.info) scanInfo(reader, entry);
    else skipField(reader, tag);
  }
  return entry;
}

/** Finds each entry's fields without decoding them. The body must have passed {@link countNameEntries}. */
export function* scanNameEntries(body: Uint8Array): Generator<EntrySpans, void> {
  const reader = protobuf.Reader.create(body);
  while (reader.pos < body.length) {
    const tag = reader.uint32();
    if (tag === TABLE_ENTRY) yield scanEntry(reader);
    else skipField(reader, tag);
  }
}

/** Decodes the entry that {@link scanNameEntries} found at this offset. */
export function readNameEntry(body: Uint8Array, offset: number): NameEntry {
  const bytes = asBuffer(body);
  const text = ({ start, end }: Span): string => bytes.toString("utf8", start, end);
  const reader = protobuf.Reader.create(bytes);
  reader.pos = offset;
  const { host, ips, registry, shortname, namespace, altHosts } = scanEntry(reader);
  return {
    host: text(host),
    ips: ips.map(text),
    registry: text(registry),
    shortname: text(shortname),
    namespace: text(namespace),
    altHosts: altHosts.map(text),
  };
}
