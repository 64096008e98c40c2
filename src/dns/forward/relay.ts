import { FLAG, HEADER, RCODE, RECORD, TYPE } from "../message/format.ts";
import { readUint16, writeUint16, writeUint32 } from "../message/numbers.ts";
import type { Query } from "../message/query.ts";
import {
  appendOpt,
  copyBytes,
  NO_OPTIONS,
  OPT_BYTES,
  PLAIN_UDP_BYTES,
  responseFlags,
  sizeLimit,
  startMessage,
} from "../message/response.ts";
import { rcodeOf, type Reply } from "./reply.ts";

/** How a reply changes on its way to the client. */
export interface Reuse {
  readonly capSeconds: number;
  readonly ageSeconds: number;
  /** It has expired, so every TTL becomes the cap. */
  readonly stale: boolean;
  /** How many places its addresses move up. A client uses the first, and counts on the resolver's round-robin. */
  readonly rotation: number;
}

/** The extended error "Stale Answer", which `dig` prints: https://www.rfc-editor.org/rfc/rfc8914#section-4.4 */
const STALE_ANSWER_OPTION = Buffer.from([0, 15, 0, 2, 0, 3]);

const RELAYED_FLAGS = FLAG.authoritative | FLAG.truncated | FLAG.rcode;

/** How many records fit. Additional ones go all or none: https://www.rfc-editor.org/rfc/rfc2181#section-9 */
function countFitting({ records }: Reply, needed: number, room: number): number {
  if ((records.at(-1)?.end ?? 0) <= room) return records.length;
  return Math.min(
    needed,
    records.findIndex(({ end }) => end > room),
  );
}

function relayedFlags(query: Query, reply: Reply, truncated: boolean): number {
  // AD goes only to a client that asked for it: https://www.rfc-editor.org/rfc/rfc6840#section-5.8
  const wantsAuthenticData = query.edns?.dnssecOk || query.flags & FLAG.authenticData;
  const relayed = reply.flags & (RELAYED_FLAGS | (wantsAuthenticData ? FLAG.authenticData : 0));
  return responseFlags(query.flags, relayed | (truncated ? FLAG.truncated : 0));
}

function needsOurOpt(query: Query, reply: Reply, room: number): boolean {
  // FORMERR without OPT is how a client learns to ask again without EDNS.
  if (!reply.hasOpt && rcodeOf(reply) === RCODE.formatError) return false;
  // The reply to a personal query keeps the resolver's own OPT record, unless it has to be cut.
  return !query.personal || (reply.records.at(-1)?.end ?? 0) > room;
}

/** Only the addresses move. No compression pointer leads into one, and the records around them are alike. */
function rotateAddresses(response: Buffer, responseEnd: number, reply: Reply, type: number, places: number): void {
  if (type !== TYPE.a && type !== TYPE.aaaa) return;
  const width = type === TYPE.a ? 4 : 16;
  const answers = reply.records.slice(0, readUint16(reply.packet, HEADER.answers));
  const addresses = answers.filter(
    (record) => record.type === type && record.end - record.fields === RECORD.data + width,
  );
  addresses.forEach(({ end }, index) => {
    const from = addresses[(index + places) % addresses.length]?.end ?? end;
    if (end <= responseEnd) copyBytes(reply.packet, from - width, from, response, end - width);
  });
}

/** Whether it fits every client whole, and has no addresses to rotate. */
export function isRelayedAlike({ packet, records }: Reply, queryType: number): boolean {
  const fits = packet.length + OPT_BYTES <= PLAIN_UDP_BYTES;
  return fits && records.filter(({ type }) => type === queryType).length <= 1;
}

/** A resolver's reply as this client's response: its id, its spelling of the question, its size limit. */
export function relay(query: Query, reply: Reply, { capSeconds, ageSeconds, stale, rotation }: Reuse): Buffer {
  const limit = sizeLimit(query);
  const edns = needsOurOpt(query, reply, limit) ? query.edns : undefined;
  const options = stale ? STALE_ANSWER_OPTION : NO_OPTIONS;
  const optBytes = edns ? OPT_BYTES + options.length : 0;
  const answers = readUint16(reply.packet, HEADER.answers);
  const needed = answers + readUint16(reply.packet, HEADER.authorities);
  const fitting = countFitting(reply, needed, limit - optBytes);
  const end = reply.records[fitting - 1]?.end ?? query.questionEnd;

  const flags = relayedFlags(query, reply, fitting < needed);
  const response = startMessage(query, flags, end - query.questionEnd + optBytes);
  copyBytes(reply.packet, query.questionEnd, end, response, query.questionEnd);
  writeUint16(response, Math.min(fitting, answers), HEADER.answers);
  writeUint16(response, Math.max(0, Math.min(fitting, needed) - answers), HEADER.authorities);
  writeUint16(response, Math.max(0, fitting - needed), HEADER.additionals);
  for (const { type, fields } of reply.records) {
    if (fields > end) break;
    if (type === TYPE.opt) continue;
    const capped = Math.min(response.readUInt32BE(fields + RECORD.ttl), capSeconds);
    writeUint32(response, stale ? capSeconds : Math.max(0, capped - ageSeconds), fields + RECORD.ttl);
  }
  if (rotation > 0 && answers > 1) rotateAddresses(response, end, reply, query.type, rotation);
  if (edns) appendOpt(response, edns, 0, options);
  return response;
}
