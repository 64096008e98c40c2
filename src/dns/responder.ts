import type { Forwarder, Respond } from "./forward/forwarder.ts";
import { meshAnswer } from "./mesh/answer.ts";
import type { SearchPath } from "./mesh/names.ts";
import type { MeshTable } from "./mesh/table.ts";
import { CLASS_INTERNET, RCODE, type Transport, TYPE } from "./message/format.ts";
import { parseQuery, type Query } from "./message/query.ts";
import { errorResponse, headerOnlyResponse } from "./message/response.ts";
import type { Counts } from "./metrics.ts";

/** Returns false for a packet that gets no reply. Otherwise it calls `respond` exactly once, now or later. */
export type Responder = (packet: Buffer, transport: Transport, respond: Respond) => boolean;

export interface ResponderParts {
  readonly table: () => MeshTable | undefined;
  readonly searchPath: () => SearchPath;
  readonly ttlSeconds: number;
  readonly forwarder: Pick<Forwarder, "answer" | "repeats">;
  readonly counts: Counts;
  readonly random: () => number;
}

/** Decides who answers each packet: we do, from the name table, or the forwarder does. */
export function createResponder({
  table,
  searchPath,
  ttlSeconds,
  forwarder,
  counts,
  random,
}: ResponderParts): Responder {
  const answerLocally = (query: Query): Buffer | undefined => {
    if (query.edns && query.edns.version > 0) return errorResponse(query, RCODE.badVersion);
    // A zone transfer is a stream of replies, of which we would relay the first alone.
    if (query.type === TYPE.axfr || query.type === TYPE.ixfr) return errorResponse(query, RCODE.notImplemented);
    if (query.class !== CLASS_INTERNET || (query.type !== TYPE.a && query.type !== TYPE.aaaa)) return undefined;
    const match = table()?.lookUp(query.name, query.type, searchPath());
    if (!match) return undefined;
    const response = meshAnswer(query, match, ttlSeconds, random);
    // Several addresses must be shuffled again for each query.
    if (match.addresses.count <= 1) table()?.recentAnswers.add(query.packet, searchPath(), response);
    return response;
  };

  const forward = (query: Query, respond: Respond): void => {
    const consulted = table();
    // A table that arrived while the query was in flight may have claimed the name.
    forwarder.answer(query, (response, sameUntilMs) => {
      if (sameUntilMs !== undefined) consulted?.recentAnswers.add(query.packet, searchPath(), response, sameUntilMs);
      respond(table() === consulted ? response : (answerLocally(query) ?? response));
    });
  };

  return (packet, transport, respond) => {
    const repeated = table()?.recentAnswers.find(packet, searchPath(), forwarder.repeats);
    if (repeated) {
      counts.requests++;
      respond(repeated);
      return true;
    }
    const query = parseQuery(packet, transport);
    if (query === undefined) return false;
    counts.requests++;
    if (typeof query === "number") {
      respond(headerOnlyResponse(packet, query));
      return true;
    }
    const response = answerLocally(query);
    if (response) respond(response);
    else forward(query, respond);
    return true;
  };
}
