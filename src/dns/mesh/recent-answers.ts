import { HEADER } from "../message/format.ts";
import { readUint16, writeUint16 } from "../message/numbers.ts";
import type { SearchPath } from "./names.ts";

export const MAX_RECENT_ANSWERS = 2048;
/** The mesh's response to a query this short fits any client, so it is the same over UDP and TCP. */
const MAX_QUERY_BYTES = 160;

interface Known {
  /** A string, since each small buffer would keep alive the pool that it was cut from. */
  readonly response: string;
  /** Of a forwarded answer: when its TTLs next change. */
  readonly untilMs: number | undefined;
}

function keyOf(packet: Buffer): string {
  return packet.toString("latin1", HEADER.flags);
}

/**
 * Responses, filed under the bytes of their queries. An app asks the same few questions over and over, in packets that
 * differ only in their id, and a repeat needs neither parsing nor encoding.
 */
export class RecentAnswers {
  private readonly responses = new Map<string, Known>();
  /** Answers depend on it, so these are good for no other. */
  private searchPath: SearchPath | undefined;

  find(packet: Buffer, searchPath: SearchPath, mayRepeat?: (untilMs: number) => boolean): Buffer | undefined {
    if (packet.length > MAX_QUERY_BYTES || searchPath !== this.searchPath) return undefined;
    const known = this.responses.get(keyOf(packet));
    if (!known || (known.untilMs !== undefined && !mayRepeat?.(known.untilMs))) return undefined;
    const response = Buffer.from(known.response, "latin1");
    writeUint16(response, readUint16(packet, HEADER.id), HEADER.id);
    return response;
  }

  add(packet: Buffer, searchPath: SearchPath, response: Buffer, untilMs?: number): void {
    if (packet.length > MAX_QUERY_BYTES) return;
    if (searchPath !== this.searchPath || this.responses.size >= MAX_RECENT_ANSWERS) this.responses.clear();
    this.searchPath = searchPath;
    this.responses.set(keyOf(packet), { response: response.toString("latin1"), untilMs });
  }
}
