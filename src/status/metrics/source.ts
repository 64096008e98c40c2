import type { Agent, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { pipeline, type Readable } from "node:stream";
import { openHttp } from "../../admin/http-client.ts";
import type { HostPort } from "../../base/address.ts";
import { errorCode } from "../../base/errors.ts";

const MOST_REDIRECTS = 10;

export interface Source {
  /** The label of its failures. */
  readonly type: "envoy" | "application";
  readonly address: HostPort;
  readonly path: string;
}

export interface ScrapeOptions {
  readonly headers: OutgoingHttpHeaders;
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  readonly agent: Agent;
}

export interface Exposition {
  readonly body: Readable;
  readonly isOpenMetrics: boolean;
  /** Without a length or chunks, a body that was cut short looks the same as a whole one. */
  readonly hasKnownEnd: boolean;
}

async function get(address: HostPort, path: string, options: ScrapeOptions): Promise<IncomingMessage> {
  try {
    return await openHttp(address, { ...options, path });
  } catch (error) {
    // The server may have closed a kept connection just as we used it.
    if (errorCode(error) !== "ECONNRESET") throw error;
    return openHttp(address, { ...options, path });
  }
}

/** Frameworks often redirect `/metrics` to `/metrics/`. Only the same port is followed. */
function redirectedPath({ statusCode = 0, headers }: IncomingMessage, port: number, path: string): string | undefined {
  if (statusCode < 300 || statusCode >= 400 || !headers.location) return undefined;
  const from = new URL(`http://localhost:${port}${path}`);
  const to = new URL(headers.location, from);
  return to.origin === from.origin ? to.pathname + to.search : undefined;
}

async function getFollowing({ address, path }: Source, options: ScrapeOptions): Promise<IncomingMessage> {
  for (let redirects = 0; ; redirects++) {
    const reply = await get(address, path, options);
    if (reply.statusCode === 200) return reply;
    reply.destroy();
    const next = redirects < MOST_REDIRECTS ? redirectedPath(reply, address.port, path) : undefined;
    if (next === undefined) throw new Error(`it answered with status ${reply.statusCode}`);
    path = next;
  }
}

/** Resolves once the source has begun to answer. Its body waits in the socket until it is read. */
export async function openSource(source: Source, options: ScrapeOptions): Promise<Exposition> {
  const reply = await getFollowing(source, options);
  const { "content-type": type = "", "content-encoding": encoding = "identity" } = reply.headers;
  if (type.includes("protobuf") || (encoding !== "identity" && encoding !== "gzip")) {
    reply.destroy();
    throw new Error(`it was asked for text, and answered with ${type.includes("protobuf") ? "protobuf" : encoding}`);
  }
  // Whoever reads the body sees its failure.
  const body =
    encoding === "gzip" ? pipeline(reply, (await import("node:zlib")).createGunzip(), () => undefined) : reply;
  return {
    body,
    isOpenMetrics: type.startsWith("application/openmetrics-text"),
    hasKnownEnd: body !== reply || "content-length" in reply.headers || "transfer-encoding" in reply.headers,
  };
}
