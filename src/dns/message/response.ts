// The parts that every response of ours shares: header, echoed question and OPT record.
import dnsPacket from "dns-packet";
import { DNSSEC_OK, FLAG, HEADER, RECORD, TYPE } from "./format.ts";
import { readUint16, writeUint16, writeUint32 } from "./numbers.ts";
import type { Edns, Query } from "./query.ts";

/** The UDP size that we advertise. It avoids fragments on any IPv6 path. */
const OUR_UDP_BYTES = 1232;
export const PLAIN_UDP_BYTES = 512;
const LARGEST_BYTES = { udp: 65_507, tcp: 65_535 };

/** An OPT record with no options: the root name and the fixed fields. */
export const OPT_BYTES = 1 + RECORD.data;
export const NO_OPTIONS = Buffer.alloc(0);

const ECHOED_FLAGS = FLAG.opcode | FLAG.recursionDesired | FLAG.checkingDisabled;

/** The largest response that the client can take. */
export function sizeLimit({ transport, edns }: Query): number {
  if (transport === "tcp") return LARGEST_BYTES.tcp;
  return Math.min(Math.max(edns?.udpBytes ?? 0, PLAIN_UDP_BYTES), LARGEST_BYTES.udp);
}

/** `Buffer.copy` allocates a view for each call, which costs more than a loop over a few dozen bytes. */
export function copyBytes(source: Buffer, start: number, end: number, target: Buffer, targetStart: number): void {
  for (let from = start, to = targetStart; from < end; from++, to++) target[to] = source[from] ?? 0;
}

/** Writes the OPT record into the last bytes of the message, and counts it in the header. */
export function appendOpt(message: Buffer, { dnssecOk }: Edns, rcode = 0, options = NO_OPTIONS): void {
  const fields = message.length - options.length - RECORD.data;
  message[fields - 1] = 0;
  writeUint16(message, TYPE.opt, fields + RECORD.type);
  writeUint16(message, OUR_UDP_BYTES, fields + RECORD.class);
  writeUint32(message, ((rcode >> 4) << 24) | (dnssecOk ? DNSSEC_OK : 0), fields + RECORD.ttl);
  writeUint16(message, options.length, fields + RECORD.dataLength);
  copyBytes(options, 0, options.length, message, fields + RECORD.data);
  writeUint16(message, readUint16(message, HEADER.additionals) + 1, HEADER.additionals);
}

export function responseFlags(queryFlags: number, ownFlags: number): number {
  return FLAG.response | FLAG.recursionAvailable | (queryFlags & ECHOED_FLAGS) | ownFlags;
}

/** A message with the query's id and question and no record counted. The caller must fill the `extraBytes`. */
export function startMessage({ packet, questionEnd }: Query, flags: number, extraBytes: number): Buffer {
  const message = Buffer.allocUnsafe(questionEnd + extraBytes);
  copyBytes(packet, 0, questionEnd, message, 0);
  writeUint16(message, flags, HEADER.flags);
  writeUint16(message, 0, HEADER.answers);
  writeUint16(message, 0, HEADER.authorities);
  writeUint16(message, 0, HEADER.additionals);
  return message;
}

export function errorResponse(query: Query, rcode: number): Buffer {
  const response = startMessage(query, responseFlags(query.flags, rcode & FLAG.rcode), query.edns ? OPT_BYTES : 0);
  if (query.edns) appendOpt(response, query.edns, rcode);
  return response;
}

/** For a packet whose question we could not read. */
export function headerOnlyResponse(packet: Buffer, rcode: number): Buffer {
  const flags = responseFlags(readUint16(packet, HEADER.flags), rcode);
  return dnsPacket.encode({ type: "response", id: readUint16(packet, HEADER.id), flags });
}
