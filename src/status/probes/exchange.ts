// One request and its reply, over HTTP/1.1 or HTTP/2.
import { once } from "node:events";
import { request, type Agent, type IncomingMessage, type RequestOptions } from "node:http";
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { errorCode } from "../../base/errors.ts";

/** As much of a body as kubelet reads. */
const LONGEST_BODY_BYTES = 10 * 1024;
const LONGEST_HEADERS_BYTES = 1024 * 1024;

export interface Exchange {
  readonly status: number;
  /** With the trailers, over HTTP/2. */
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/**
 * Stops reading at the limit, so that an endless body neither fails the probe nor fills memory. Rejects if the stream
 * fails, unless `hasAnswered`: as with pilot-agent, a status stands when its body is cut short.
 */
async function readStart(stream: Readable, hasAnswered: () => boolean, signal: AbortSignal): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      length += chunk.length;
      if (length >= LONGEST_BODY_BYTES) break;
    }
  } catch (error) {
    if (signal.aborted || !hasAnswered()) throw error;
  }
  return Buffer.concat(chunks, Math.min(length, LONGEST_BODY_BYTES));
}

async function send(options: RequestOptions, signal: AbortSignal): Promise<IncomingMessage> {
  const outgoing = request({ ...options, signal }).on("error", () => undefined);
  // Left to Node, a 101 ends the request with neither a reply nor an error.
  outgoing.once("upgrade", (reply, socket) => {
    socket.destroy();
    outgoing.emit("response", reply);
  });
  try {
    // The request itself takes no notice of the signal while it waits for a kept connection to open.
    const [reply] = (await once(outgoing.end(), "response", { signal })) as [IncomingMessage];
    return reply;
  } catch (error) {
    // The app may have closed an idle connection just as we used it, which says nothing of its health.
    if (outgoing.reusedSocket && errorCode(error) === "ECONNRESET") return send(options, signal);
    throw error;
  }
}

export async function getOverHttp1(
  connection: { createConnection: () => Socket } | { agent: Agent; host: string; port: number },
  path: string,
  headers: OutgoingHttpHeaders,
  signal: AbortSignal,
): Promise<Exchange> {
  // kubelet accepts sloppy replies, such as lines that end in a bare LF. Nothing here is relayed as HTTP.
  const parsing = { insecureHTTPParser: true, maxHeaderSize: LONGEST_HEADERS_BYTES };
  const reply = await send({ ...connection, ...parsing, path, headers }, signal);
  return { status: reply.statusCode ?? 0, headers: reply.headers, body: await readStart(reply, () => true, signal) };
}

/** Takes over the socket, and closes it. `headers` includes the pseudo-headers. */
export async function callOverHttp2(
  socket: Socket,
  headers: OutgoingHttpHeaders,
  body: Buffer | undefined,
  signal: AbortSignal,
): Promise<Exchange> {
  const { connect } = await import("node:http2");
  const session = connect("http://app", { createConnection: () => socket });
  // The stream fails too, with this as its cause.
  session.on("error", () => undefined);
  try {
    const stream = session.request(headers, { signal, endStream: body === undefined });
    const received: IncomingHttpHeaders = {};
    const receive = (fields: IncomingHttpHeaders): void => void Object.assign(received, fields);
    stream.once("response", receive).once("trailers", receive);
    if (body) stream.end(body);
    const start = await readStart(stream, () => received[":status"] !== undefined, signal);
    if (!received[":status"]) throw new Error("the connection closed without an HTTP/2 answer");
    return { status: Number(received[":status"]), headers: received, body: start };
  } finally {
    session.destroy();
  }
}
