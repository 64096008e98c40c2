import type { Agent, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { LookupFunction } from "node:net";
import { formatHostPort, type HostPort } from "../base/address.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";

/** Envoy's admin port, the status port, or a Unix socket. */
export type HttpTarget = HostPort | { readonly socketPath: string };

export interface HttpRequest {
  /** With its query, if any. */
  readonly path: string;
  readonly method?: string;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: string | Uint8Array;
  /** For the whole exchange, the reply's body included. */
  readonly timeoutMs: number;
  /** Ends the time limit at the reply's headers, for a body that is read at a person's pace. */
  readonly bodyMayWait?: boolean;
  /** Accepts a sloppy reply, such as one whose lines end in a bare LF. It must not be relayed as HTTP. */
  readonly lenient?: boolean;
  readonly signal?: AbortSignal;
  /** Keeps connections between calls. Without it each call has its own, and nothing holds the process open. */
  readonly agent?: Agent;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: IncomingMessage["headers"];
  readonly body: Buffer;
}

const lookUpLoopback: LookupFunction = (_name, _options, callback) => {
  const addresses = [
    { address: "127.0.0.1", family: 4 },
    { address: "::1", family: 6 },
  ];
  process.nextTick(callback, null, addresses);
};

/**
 * `localhost` means either loopback address, whatever the hosts file says. Node would give up on the first after
 * 250 ms, which a busy event loop can use up by itself.
 */
const LOCALHOST = { lookup: lookUpLoopback, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: 5000 };

function describeTarget(target: HttpTarget): string {
  return "socketPath" in target ? target.socketPath : formatHostPort(target);
}

/** Its code is the system's, such as `ECONNREFUSED`, `ENOENT` or `EACCES`, or else `ETIMEDOUT`. */
function explain(target: HttpTarget, cause: unknown): AgentError {
  if (cause instanceof AgentError) return cause;
  const code = errorCode(cause) ?? "HTTP_FAILED";
  const reason = code === "ECONNREFUSED" ? "connection refused" : describeError(cause);
  return new AgentError(code, `no answer from ${describeTarget(target)}: ${reason}`, { cause });
}

/**
 * Resolves when the reply's headers have come, whatever its status. The caller must read or destroy the reply, which
 * fails with an error if the time limit passes first.
 */
export function openHttp(target: HttpTarget, request: HttpRequest): Promise<IncomingMessage> {
  const { path, method = "GET", headers, body, timeoutMs, bodyMayWait, signal, agent = false } = request;
  return new Promise<IncomingMessage>((resolve, reject) => {
    let reply: IncomingMessage | undefined;
    const dialling = "host" in target && target.host === "localhost" ? LOCALHOST : {};
    const options = {
      ...target,
      ...dialling,
      path,
      method,
      headers,
      signal,
      agent,
      insecureHTTPParser: request.lenient,
    };
    // Not imported, so that Envoy's launch does not wait for it.
    const outgoing = process.getBuiltinModule("node:http").request(options, (incoming) => {
      if (bodyMayWait) clearTimeout(timer);
      reply = incoming;
      resolve(incoming);
    });
    const timer = setTimeout(() => {
      const message = `no answer from ${describeTarget(target)} within ${formatDuration(timeoutMs)}`;
      (reply ?? outgoing).destroy(new AgentError("ETIMEDOUT", message));
    }, timeoutMs);
    outgoing.on("error", reject).on("close", () => {
      clearTimeout(timer);
      // After a 101, Node closes the connection with neither a reply nor an error.
      if (!reply) reject(new Error("the connection was closed"));
    });
    outgoing.end(body);
  }).catch((cause: unknown) => Promise.reject(explain(target, cause)));
}

/** Resolves to the whole reply, whatever its status. Rejects with an {@link AgentError} if there is none. */
export async function callHttp(target: HttpTarget, request: HttpRequest): Promise<HttpReply> {
  const reply = await openHttp(target, request);
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of reply) chunks.push(chunk as Buffer);
  } catch (cause) {
    throw explain(target, cause);
  }
  return { status: reply.statusCode ?? 0, headers: reply.headers, body: Buffer.concat(chunks) };
}

/** The body of a 2xx reply. Any other status rejects with the code `HTTP_STATUS` and the server's own words. */
export async function readHttpText(target: HttpTarget, request: HttpRequest): Promise<string> {
  const { status, body } = await callHttp(target, request);
  if (status >= 200 && status < 300) return body.toString();
  const words = body.toString("utf8", 0, 500).trim();
  const message = `${describeTarget(target)} answered ${request.path} with status ${status}`;
  throw new AgentError("HTTP_STATUS", words ? `${message}: ${words}` : message);
}
